from support.solo import quick_leases, stage

__all__ = ["quick_leases", "stage"]
