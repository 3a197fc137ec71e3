import pytest
from numba.core import caching

from locum import LocumError
from locum.compiled import kernel


def test_having_nowhere_to_keep_a_kernel_is_explained(monkeypatch):
    def refuse(locator):
        raise PermissionError

    monkeypatch.setattr(caching._CacheLocator, "ensure_cache_path", refuse)
    with pytest.raises(LocumError, match="Set NUMBA_CACHE_DIR"):
        kernel(lambda: 0)
