from binder import accounts, documents, files

__all__ = ["accounts", "documents", "files"]
