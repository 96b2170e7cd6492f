"""Routes for proximities, and for all that is computed from them."""

from fastapi import APIRouter

router = APIRouter(prefix="/models/{id}", tags=["Proximity"])
