"""Pages for people: the home page, each model's report, and the API reference."""

from woodlot.server.pages.routes import router

__all__ = ["router"]
