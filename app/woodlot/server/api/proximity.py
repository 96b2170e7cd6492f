"""Routes for proximities, and for all that is computed from them."""

import functools

from fastapi import APIRouter

from woodlot.model.model import Model
from woodlot.model.operations import imputation, maps, proximity
from woodlot.model.operations.replies import PageOptions
from woodlot.server.api.calls import get_route, post_route
from woodlot.tables.options import ReadOptions

router = APIRouter(prefix="/models/{id}", tags=["Proximity"])
get, post = functools.partial(get_route, router), functools.partial(post_route, router)

get("/proximity", "get_proximity", Model.proximity, proximity.MatrixOptions, proximity.MatrixReply)
get("/proximity/neighbors", "get_neighbors", Model.neighbors, proximity.NeighborOptions, proximity.NeighborsReply)
post(
    "/proximity/neighbors", "find_neighbors", Model.neighbors, proximity.NewNeighborOptions, proximity.NewNeighborsReply
)
get("/proximity/outliers", "get_outliers", Model.outliers, PageOptions, proximity.OutliersReply)
post("/proximity/outliers", "score_outliers", Model.outliers, ReadOptions, proximity.NewOutliersReply)
get("/proximity/embedding", "get_embedding", Model.embedding, maps.EmbeddingOptions, maps.EmbeddingReply)
get("/proximity/clusters", "get_clusters", Model.clusters, maps.ClusterOptions, maps.ClustersReply)
get("/proximity/prototypes", "get_prototypes", Model.prototypes, maps.PrototypeOptions, maps.PrototypesReply)
post("/impute", "impute_table", Model.impute, ReadOptions, imputation.ImputeReply)
get("/imputed", "get_imputed", Model.imputed, PageOptions, imputation.ImputedReply)
