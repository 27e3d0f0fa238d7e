from sepcore._base.checks import FloatArray

class Window:
    width: int
    def __init__(self, knots: FloatArray, scale: float, saturation: float, backend: str) -> None: ...
