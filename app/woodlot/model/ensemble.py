from woodlot.ensemble.ensemble import Ensemble

__all__ = ["Ensemble"]
