"""Pages for people: the home page, each model's report, and the API reference."""

from fastapi import APIRouter

router = APIRouter()
