"""Alembic's entry point. The server runs it at start-up, inside a transaction that it has opened."""

from alembic import context

context.configure(connection=context.config.attributes["connection"], transactional_ddl=True)
context.run_migrations()
