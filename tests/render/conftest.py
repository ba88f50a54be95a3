import pytest

from render.phantoms import sphere_study
from voxbayes_app.render import Stage


@pytest.fixture(scope="package")
def shared_stage():
    with Stage() as stage:
        yield stage


@pytest.fixture
def stage(shared_stage):
    """One OpenGL context serves all tests, since each compiles the shaders again."""
    shared_stage.size, shared_stage.dragging, shared_stage.guides = (200, 160), False, False
    return shared_stage


@pytest.fixture(scope="package")
def study():
    return sphere_study()
