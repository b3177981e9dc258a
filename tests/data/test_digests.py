from rbfflow.data.digests import digest


def test_a_digest_ignores_what_differs_between_processes():
    class Kernel:
        pass

    first, second = Kernel(), Kernel()
    assert list({0, 8}) != list({8, 0})
    assert digest({"a": {0, 8}, "b": first}) == digest({"b": second, "a": {8, 0}})
    assert len({digest(1), digest("1"), digest({1}), digest({2}), digest(first)}) == 5
