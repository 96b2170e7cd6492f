"""Routes that make a better model from a finished one."""

from fastapi import APIRouter

router = APIRouter(prefix="/models/{id}", tags=["Improve"])
