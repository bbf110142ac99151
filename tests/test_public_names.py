import cbmlab


def test_every_public_name_is_there_and_no_module_shadows_a_function():
    for package in (cbmlab, cbmlab.metrics):
        assert all(
            callable(getattr(package, name)) for name in package.__all__ if name != "metrics"
        )
    assert issubclass(cbmlab.InputError, ValueError)
