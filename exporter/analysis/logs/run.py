"""One life of one Triton process, built up from its log messages."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field

from exporter.analysis.logs.executions import InstanceLog, RequestSizes
from exporter.analysis.logs.history import History
from exporter.analysis.logs.messages import Kind, Message, failure_reason, unescape
from exporter.readings.identity import MAX_MODELS
from exporter.readings.startup import StartupEvent, Step

MAX_INSTANCES = 10_000
MAX_VERSIONS = 64  # of one model
_INSTANCE_SUFFIX = re.compile(r"_(?:gpu)?\d+\Z")

ExecutionListener = Callable[[InstanceLog, int], None]


@dataclass(slots=True)
class _Model:
    loading: set[str] = field(default_factory=set)  # versions
    # By version. A reload unloads the old copy only after it has loaded the new one.
    copies: Counter[str] = field(default_factory=Counter)
    warming: set[str] = field(default_factory=set)  # instances
    warmups_due: int = 0
    instances: list[tuple[str, str]] = field(default_factory=list)
    sizes: RequestSizes = field(default_factory=RequestSizes)


class Run:
    def __init__(self, origin: str, first_at: float, listener: ExecutionListener) -> None:
        self.origin = origin
        self.first_at = self.last_at = first_at
        self.started_at: float | None = None  # None in a fragment
        self.ready_at: float | None = None
        self.stopped = False
        self.triton_version: str | None = None
        self.boot_lines: set[str] = set()
        self.instances: dict[tuple[str, str], InstanceLog] = {}
        self.dropped_lines = 0
        self.revision = 0  # rises when the events change
        self._listener = listener
        self._models: dict[str, _Model] = {}
        self._history = History(self._models)
        self._loading: set[str] = set()
        self._gone: dict[str, None] = {}  # unloaded or failed, oldest first
        self._by_name: dict[str, InstanceLog] = {}  # the last to execute under each name
        self._unanswered: InstanceLog | None = None

    @property
    def past_boot(self) -> bool:
        return bool(self._models or self._history or self.stopped)

    @property
    def size(self) -> int:
        return len(self._history) + len(self._models) + len(self.instances)

    @property
    def forgot_loads(self) -> bool:
        return self._history.forgot_loads

    def events(self) -> list[StartupEvent]:
        if self.started_at is None:
            return self._history.events()
        return [StartupEvent(self.started_at, Step.PROCESS_STARTED), *self._history.events()]

    def request_sizes(self, model: str) -> RequestSizes:
        return self._models[model].sizes if model in self._models else RequestSizes()

    def boot(self, at: float, line: str) -> None:
        self.boot_lines.add(line)
        self.last_at = max(at, self.last_at)
        self.started_at = self.first_at = min(at, self.first_at)
        self.revision += 1

    def take(self, messages: Iterable[Message]) -> None:
        for kind, at, fields in messages:
            if at > self.last_at:
                self.last_at = at
            # Those of each request are called by name, which takes half as long as by the table.
            if kind is _RESPONSE:
                self._response(at)
            elif kind is _REQUEST:
                self._request(fields[0], fields[1])
            elif kind is _EXECUTING:
                self._executing(at, fields[0], fields[1], fields[2])
            elif kind is _RELEASED:
                self._released(at, fields[0])
            else:
                _HANDLERS[kind](self, at, *fields)

    def _executing(self, at: float, model: str, name: str, requests: str) -> None:
        if instance := self.instances.get((model, name)) or self._instance(model, name):
            instance.announced = True
            self._by_name[name] = instance
            self._execute(instance, at, int(requests))

    def _running(self, at: float, name: str, requests: str) -> None:
        instance = self._by_name.get(name)
        if instance is None:
            model = _owner(name, self._models) or _stems(name)[-1]
            instance = self._instance(model, name)
        if instance and not instance.announced:
            self._by_name[name] = instance
            self._execute(instance, at, int(requests))

    def _execute(self, instance: InstanceLog, at: float, requests: int) -> None:
        # TensorRT may run one instance's warm-up on another, so it is matched by model.
        model = self._models.get(instance.model)
        if model and model.warmups_due:
            model.warmups_due -= 1
            instance.begin_warmup()
            self._unanswered = None
        else:
            instance.begin(at, requests)
            self._unanswered = instance
            self._listener(instance, requests)

    def _response(self, at: float) -> None:
        if self._unanswered:
            self._unanswered.answer(at)
            self._unanswered = None

    def _released(self, at: float, name: str) -> None:
        if instance := self._by_name.get(name):
            instance.end(at)

    def _request(self, name: str, rows: str) -> None:
        model = self._models.get(name) or self._model(unescape(name))
        if model and (model.copies or not model.loading):  # or else it is for warm-up
            model.sizes.add(int(rows) or 1)

    def _warmup(self, at: float, name: str, instance: str) -> None:
        name = unescape(name)
        if model := self._model(name):
            model.warmups_due += 1
            event = StartupEvent(at, Step.WARMUP_BEGAN, name, "", unescape(instance))
            if model.loading and instance not in model.warming and self._note(event):
                model.warming.add(instance)

    def _load_queued(self, at: float, name: str, version: str) -> None:
        self._begin_load(StartupEvent(at, Step.LOAD_QUEUED, _bare(name), version))

    def _model_setup(self, at: float, name: str, version: str) -> None:
        self._begin_load(StartupEvent(at, Step.MODEL_SETUP_BEGAN, unescape(name), version))

    def _begin_load(self, event: StartupEvent) -> None:
        if (model := self._model(event.model)) and len(model.loading) < MAX_VERSIONS:
            model.loading.add(event.version)
            self._loading.add(event.model)
            self._gone.pop(event.model, None)
            self._note(event)

    def _instance_setup(self, at: float, instance: str) -> None:
        name = _owner(unescape(instance), self._loading)
        if name is None and len(self._loading) == 1:
            [name] = self._loading
        if name is not None:
            self._models[name].warming.discard(instance)
            self._note(StartupEvent(at, Step.INSTANCE_SETUP_BEGAN, name, "", unescape(instance)))

    def _loaded(self, at: float, name: str, version: str) -> None:
        name = _bare(name)
        if model := self._model(name):
            if len(model.copies) < MAX_VERSIONS:
                model.copies.update([version] if version else model.loading)
            self._end_load(StartupEvent(at, Step.LOADED, name, version))

    def _failed(self, at: float, name: str, version: str, reason: str) -> None:
        name = _bare(name)
        # The line without a version sums up the ones before it.
        if (version or name in self._loading) and self._model(name):
            detail = failure_reason(reason)
            self._end_load(StartupEvent(at, Step.LOAD_FAILED, name, version, detail=detail))

    def _unreadable(self, at: float, name: str, reason: str) -> None:
        name = _bare(name)
        if self._model(name):
            self._end_load(StartupEvent(at, Step.LOAD_FAILED, name, detail=failure_reason(reason)))

    def _end_load(self, event: StartupEvent) -> None:
        model = self._models[event.model]
        model.loading -= {event.version} if event.version else set(model.loading)
        if not model.loading:
            self._loading.discard(event.model)
            model.warming.clear()
            model.warmups_due = 0
            if event.step is Step.LOAD_FAILED and not model.copies:
                self._gone[event.model] = None
        self._note(event)

    def _unloaded(self, at: float, name: str, version: str) -> None:
        name = _bare(name)
        if (model := self._models.get(name)) and model.copies[version]:
            model.copies -= Counter([version])
            if not model.copies and not model.loading:
                self._gone[name] = None
                self._note(StartupEvent(at, Step.UNLOADED, name))

    def _ready(self, at: float) -> None:
        if self.ready_at is None:
            self.ready_at = at
            self._note(StartupEvent(at, Step.SERVER_READY))

    def _stopping(self, at: float) -> None:
        self.stopped = True

    def _model(self, name: str) -> _Model | None:
        if name not in self._models:
            if len(self._models) >= MAX_MODELS and not self._make_room():
                return None
            self._models[name] = _Model()
        return self._models[name]

    def _instance(self, model_name: str, name: str) -> InstanceLog | None:
        key = model_name, name
        if key not in self.instances:
            if len(self.instances) >= MAX_INSTANCES and not self._make_room():
                return None
            if model := self._model(unescape(model_name)):
                model.instances.append(key)
                loaded = bool(model.copies or model.loading)
                self.instances[key] = InstanceLog(unescape(model_name), unescape(name), loaded)
        return self.instances.get(key)

    def _make_room(self) -> bool:
        """Forgets the model that has been gone longest. Something is lost either way."""
        self.dropped_lines += 1
        if (name := next(iter(self._gone), None)) is None:
            return False
        del self._gone[name]
        for key in self._models.pop(name).instances:
            if self._by_name.get(key[1]) is self.instances.pop(key):
                del self._by_name[key[1]]
        return True

    def _note(self, event: StartupEvent) -> bool:
        self.revision += 1
        starting = self.started_at is not None and self.ready_at is None
        kept = self._history.add(event, at_startup=starting or event.step is Step.SERVER_READY)
        self.dropped_lines += not kept
        return kept


# Looking up an enum's member is slow in Python 3.11.
_RESPONSE, _REQUEST = Kind.RESPONSE, Kind.REQUEST
_EXECUTING, _RELEASED = Kind.EXECUTING, Kind.RELEASED
_HANDLERS: dict[Kind, Callable[..., None]] = {
    Kind.RUNNING: Run._running,
    Kind.WARMUP: Run._warmup,
    Kind.LOADING: Run._load_queued,
    Kind.MODEL_SETUP: Run._model_setup,
    Kind.INSTANCE_SETUP: Run._instance_setup,
    Kind.LOADED: Run._loaded,
    Kind.FAILED: Run._failed,
    Kind.UNREADABLE: Run._unreadable,
    Kind.UNLOADED: Run._unloaded,
    Kind.READY: Run._ready,
    Kind.STOPPING: Run._stopping,
}


def _bare(name: str) -> str:
    """Without the namespace, which backends leave out of their lines."""
    return unescape(name).rpartition("::")[2]


def _stems(instance: str) -> list[str]:
    """The models that an instance of this name belongs to, unless its group has a name."""
    stems = [instance]
    for _ in range(2 + ("_gpu" in instance)):
        if (stem := _INSTANCE_SUFFIX.sub("", stems[-1])) != stems[-1]:
            stems.append(stem)
    return stems


def _owner(instance: str, models: Collection[str]) -> str | None:
    owners = [stem for stem in _stems(instance) if stem in models]
    return owners[0] if len(owners) == 1 else None
