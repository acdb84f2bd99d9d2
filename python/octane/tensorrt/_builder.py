"""The builder and its settings."""

from collections.abc import Sequence

from octane._build import options, spell_shapes
from octane._compatibility import StandIn, UnsupportedError
from octane._engine import Engine, Profile
from octane._library import UNKNOWN, Error
from octane.pycuda import _device
from octane.tensorrt import _calibration
from octane.tensorrt._calibration import IInt8Calibrator
from octane.tensorrt._network import INetworkDefinition
from octane.tensorrt._runtime import IMPLICIT_BATCH, ICudaEngine, IHostMemory
from octane.tensorrt._types import (
    BuilderFlag,
    DeviceType,
    Dims,
    ILogger,
    MemoryPoolType,
    NetworkDefinitionCreationFlag,
    ProfilingVerbosity,
)


class IOptimizationProfile(StandIn):
    _alternatives = {"": "use set_shape; shape tensors need no range"}

    def __init__(self) -> None:
        self._shapes: dict[str, Profile] = {}

    def set_shape(
        self, input: str, min: Sequence[int], opt: Sequence[int], max: Sequence[int]
    ) -> None:
        self._shapes[input] = Profile(tuple(min), tuple(opt), tuple(max))

    def get_shape(self, input: str) -> list[Dims]:
        return [Dims(shape) for shape in self._shapes[input]]


class IBuilderConfig(StandIn):
    _alternatives = {
        "timing_cache": "timings are always cached, in the folder that OCTANE_CACHE names",
        "dla": "engines run on a GPU or a CPU; remove the setting",
        **StandIn._alternatives,
    }
    flags = 0
    max_workspace_size = 0
    avg_timing_iterations = 0
    builder_optimization_level = 3
    default_device_type = DeviceType.GPU
    profiling_verbosity = ProfilingVerbosity.LAYER_NAMES_ONLY
    int8_calibrator: IInt8Calibrator | None = None
    _profile: IOptimizationProfile | None = None
    _calibration_profile: IOptimizationProfile | None = None

    def set_flag(self, flag: BuilderFlag) -> None:
        self.flags |= 1 << flag

    def clear_flag(self, flag: BuilderFlag) -> None:
        self.flags &= ~(1 << flag)

    def get_flag(self, flag: BuilderFlag) -> bool:
        return bool(self.flags >> flag & 1)

    def set_memory_pool_limit(self, pool: MemoryPoolType, pool_size: int) -> None:
        if pool == MemoryPoolType.WORKSPACE:
            self.max_workspace_size = pool_size

    def add_optimization_profile(self, profile: IOptimizationProfile) -> int:
        if self._profile not in (None, profile):
            raise UnsupportedError("an engine has one profile; give it the range of them all")
        self._profile = profile
        return 0

    def set_calibration_profile(self, profile: IOptimizationProfile) -> bool:
        self._calibration_profile = profile
        return True

    def _options(self) -> list[str]:
        precisions = [flag for flag in (BuilderFlag.INT8, BuilderFlag.FP16) if self.get_flag(flag)]
        return options(
            device=_device.current(),
            precision=precisions[0].name.lower() if precisions else None,
            effort={0: "none", 5: "exhaustive"}.get(self.builder_optimization_level),
            timing_rounds=self.avg_timing_iterations,
            workspace=int(self.max_workspace_size),
        )


class Builder(StandIn):
    platform_has_fast_fp16 = platform_has_fast_int8 = platform_has_tf32 = True
    num_DLA_cores = 0
    # Before version 8, the builder held the settings.
    max_workspace_size = average_find_iterations = min_find_iterations = 0
    fp16_mode = int8_mode = strict_type_constraints = debug_sync = False
    int8_calibrator: IInt8Calibrator | None = None
    _max_batch_size: int | None = None

    def __init__(self, logger: ILogger) -> None:
        self._logger = logger

    @property
    def max_batch_size(self) -> int:
        return self._max_batch_size or 1

    @max_batch_size.setter
    def max_batch_size(self, size: int) -> None:
        self._max_batch_size = size

    def create_network(self, flags: int = 0) -> INetworkDefinition:
        return INetworkDefinition(bool(flags >> NetworkDefinitionCreationFlag.EXPLICIT_BATCH & 1))

    def create_builder_config(self) -> IBuilderConfig:
        return IBuilderConfig()

    def create_optimization_profile(self) -> IOptimizationProfile:
        return IOptimizationProfile()

    def build_cuda_engine(self, network: INetworkDefinition) -> ICudaEngine:
        config = IBuilderConfig()
        config.flags = self.fp16_mode << BuilderFlag.FP16 | self.int8_mode << BuilderFlag.INT8
        config.max_workspace_size = self.max_workspace_size
        config.avg_timing_iterations = self.average_find_iterations
        config.int8_calibrator = self.int8_calibrator
        return self.build_engine(network, config)

    def build_serialized_network(
        self, network: INetworkDefinition, config: IBuilderConfig
    ) -> IHostMemory:
        return self.build_engine(network, config).serialize()

    def build_engine(self, network: INetworkDefinition, config: IBuilderConfig) -> ICudaEngine:
        engine = _Build(network, config, self._max_batch_size).run()
        for line in engine.summary.splitlines():
            self._logger.log(ILogger.WARNING if line.startswith("Warning") else ILogger.INFO, line)
        return ICudaEngine(engine)

    build_engine_with_config = build_engine


class _Build:
    def __init__(
        self, network: INetworkDefinition, config: IBuilderConfig, max_batch_size: int | None
    ) -> None:
        self.model, self.config = network._finished(), config
        self.shapes = {tensor.name: tuple(tensor.shape) for tensor in network._inputs}
        self.implicit_batch = not network._explicit_batch and bool(max_batch_size or network._caffe)
        self.profiles = {
            name: Profile(shape, shape, shape)
            for name, shape in self.shapes.items()
            if UNKNOWN not in shape
        }
        if self.implicit_batch:
            for name, (_, *rest) in self.shapes.items():
                largest = (max_batch_size or 1, *rest)
                self.profiles[name] = Profile((1, *rest), largest, largest)
        if config._profile is not None:
            self.profiles.update(config._profile._shapes)

    def run(self) -> Engine:
        spelled = self.config._options() + options(
            shape=spell_shapes(self.profiles),
            label={IMPLICIT_BATCH: "true"} if self.implicit_batch else None,
        )
        calibrator = self.config.int8_calibrator
        if calibrator is None or not self.config.get_flag(BuilderFlag.INT8):
            return self.model.build(spelled, None)
        if cache := calibrator.read_calibration_cache():
            table = cache if isinstance(cache, str) else bytes(cache).decode(errors="replace")
            return self.model.build(spelled + options(table=table), None)
        shapes = {name: self.calibration_shape(name, calibrator) for name in self.shapes}
        engine = self.model.build(
            spelled + options(calib_method=_calibration.method_of(calibrator)),
            _calibration.batches_of(calibrator, self.model.inputs, shapes),
        )
        calibrator.write_calibration_cache(memoryview(engine.calibration_table()))
        return engine

    def calibration_shape(self, name: str, calibrator: IInt8Calibrator) -> tuple[int, ...]:
        own = self.config._calibration_profile
        profiles = self.profiles | ({} if own is None else own._shapes)
        if name in profiles and not self.implicit_batch:
            return profiles[name].opt
        shape = (calibrator.get_batch_size(), *self.shapes[name][1:])
        if UNKNOWN in shape:
            raise Error(f"input {name!r} has the open shape {shape}; add a profile to calibrate it")
        return shape
