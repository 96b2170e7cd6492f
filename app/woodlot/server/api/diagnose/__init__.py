"""Routes that describe a model: out-of-bag figures, importance, explanations and single trees."""

from fastapi import APIRouter

from woodlot.server.api.diagnose import errors, explanations, trees

router = APIRouter()
for _module in (errors, explanations, trees):
    router.include_router(_module.router, prefix="/models/{id}", tags=["Diagnose"])
