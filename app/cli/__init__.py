"""The woodlot command."""
