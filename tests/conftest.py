from pathlib import Path

import pytest

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def data():
    """The folder of real files, which other people own and the project does not carry."""
    if not SHARED_DATA.is_dir():
        pytest.skip("the real files are not here: they belong in ../shared/data, beside the checkout")
    return SHARED_DATA
