from pslearn._core.chain import ChainOracle

class BeamOracle(ChainOracle):
    def __init__(self, n_states: int, width: int) -> None: ...
