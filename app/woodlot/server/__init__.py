"""The HTTP service: routes, pages, jobs and storage."""
