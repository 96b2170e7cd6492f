"""Routes that describe a model: out-of-bag figures, importance, explanations and single trees."""

from fastapi import APIRouter

router = APIRouter()
