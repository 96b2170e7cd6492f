"""Routes for proximities, and for all that is computed from them."""

from fastapi import APIRouter

from woodlot.server.api.proximity import imputation, maps, matrix, neighbors, outliers, prototypes

router = APIRouter(prefix="/models/{id}", tags=["Proximity"])
for _part in (matrix, neighbors, outliers, maps, prototypes, imputation):
    router.include_router(_part.router)
