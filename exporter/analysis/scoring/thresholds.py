"""Every number that a verdict depends on, with its reason. Times follow the flags."""

# The sequential test (evidence.py)

# Noise alone confirms about one spell in e^10 = 22,000. More models add the log of their count.
LOG_ODDS = 10.0
# Of --sustain. With the two intervals that it may touch, a spell this long (30 s) confirms nothing.
HICCUP_SHARE = 0.25
SUSPECT_EVIDENCE = 0.5  # half way; noise gets there under 1% of the time
SUSPECT_SIGMAS = 3.0  # a mean score this many standard errors past 1 is no chance
CLEARING_EVIDENCE = 0.5  # below 0: three healthy minutes clear a verdict, and a pause does not
BRIEF_SHARE = 0.5  # of --sustain: a spell of a minute is held for only a minute more
RECURRING_WINDOWS = 2  # a mean that stays past the bar for so long is more than one hiccup
HOLD_SPELLS = 2.0  # a fault may pause for twice as long as it has lasted, and still be one fault
MAX_HOLD_SUSTAINS = 5.0  # a verdict that nothing has renewed for 10 minutes is out of date
MAX_SUMMARY_MEASUREMENTS = 120  # that the figures on show may reach back over
# Scores are 0 as expected and 1 at the bar, so one that is surely under this is clearly healthy.
# Figures reach back until their error is less, and a pod that needs more doubt is not cleared.
CLEAR_SCORE = 0.5

# Windows (window.py, history.py)

MIN_EXECUTIONS = 10  # fewer give no idea of their own noise
WINDOW_ERROR = 0.03  # a window grows until its mean is known as well as healthy GPUs agree
MAX_WINDOW_SLICES = 40  # with traffic in them
IDLE_WINDOWS = 3  # a window is withdrawn after this many without traffic
SAMPLE_EXECUTIONS = 3  # a sample spans this many execution times, or its load would be noise
NOISE_SAMPLES = 48  # that noise is measured over
UNKNOWN_NOISE = 0.5  # of one execution's time, until it has been measured
MAX_UNSEEN_WINDOWS = 5  # after that long without Triton, the models start afresh
MIN_HISTORY, MAX_HISTORY = 3, 8  # of a pod's own earlier windows: needed, and kept
HISTORY_RENEWAL_WINDOWS = 360  # six hours: a slow drift must not become the baseline
UNCHANGED_RATIO = 1.07  # within this of its history, a pod is as fast as it was

# Equal work (curve.py, compute.py, capacity.py)

NEAR_SIZE_RATIO = 1.12  # batches this close to a known size are priced by it
SUPERLINEAR = 1.35  # NVIDIA's tables have ResNet-50 costing up to this much more per row
# The few executions of a rare size may all have had the GPU to themselves, so they set no price.
PRICED_EXECUTIONS, PRICED_SHARE = 5, 0.02
LIKE_INPUT_RATIO = 1.25  # within this, time is taken to grow in step with input size
MIN_REFERENCES = 3  # fewer show nothing of how healthy pods differ
SOLO_SHARE = 0.9  # of the slowdown must remain without contention, which magnifies small ones
OTHER_CPU_DOUBT = 1.15  # a GPU model's host work may take this much longer on another type of CPU
IDLE_CLOCK_DOUBT, IDLE_CLOCK_LOAD = 1.7, 0.3  # a GPU that is less busy than this lowers its clocks
LOAD_SIGMAS = 1.5  # of a count of arrivals: loads that differ by less may do so by chance
GUESSED_CONTENTION = 0.5  # a range this wide, of 0 to 1, is mostly the prior
MAX_FITTED_OVERLAP = 10  # past this mean, bursts take every instance and batches grow instead
FAR_LOAD_RATIO = 1.25  # past the peers' load by this much, contention clears no pod
# Contention with other models, at worst. It passes 1, since their work piles up beside a long run.
CROWDING = 1.5
CANNOT_CARRY = 0.1  # peers whose speed would fall below this share could not carry the load at all
SATURATED_SHARE, IDLE_SHARE = 0.9, 0.8  # of the instances' time; between them, waits prove nothing
BACKLOG_TURNS = 1.5  # a batcher that keeps up makes a request wait one turn at most
DEVICE_LIMIT = 2.0  # executions take 3x their solo time, at 2/3 of the most work possible

# How healthy peers differ (robust.py). These are logs of ratios, so 0.06 is about 6%.

GAP_SHARE = 0.8  # of the slow ratio: a step up this large parts the healthy peers from the slow
LEAST_MARGIN, WIDTH_MARGIN = 0.11, 0.45  # past the slowest healthy peer; as a share of their width
FEW_PEERS_MARGIN = 3.0  # or this many of the mean steps between them, where they are few
AGREEING_PEERS = 8  # of widely spread peers, so many are close together under once in 1,000
NEVER_NORMAL_GAP = 0.69  # no spread, and no unseen inputs, are taken to explain twice the time
LASTING_BARS, BAR_SLICES = 12, 240  # a bar that held for three minutes stands for an hour

# Decode steps (steps.py, signals/decode.py)

ALIKE_STEPS = 20  # more steps than this, in one interval, hardly steady their mean
STEP_NOISE = 0.03  # of such a mean, at the least
PLANE_SIGMAS = 2.5  # of the error of a peer's fit, in the pod's favour
STRAY_STEP_RATIO = 1.25  # this far from the usual, steps belong to another spell
FITTED_STEP_GROUPS = 96  # each is one interval's steps at one concurrency
# A step's growth for twice the streams, and for twice their input, until a pod's steps show them.
STREAMS_SLOPE, INPUT_SLOPE, SLOPE_ERROR = 0.4, 0.2, 0.25  # measured engines have 0.1 to 0.6
BENT_SHARE = 0.25  # of the growth that a plane predicts, since a GPU's limit bends it upwards
FAR_STREAMS_RATIO = 2.5  # past this many times a peer's streams, their number clears no pod

# Warm-up (warming.py)

WARM_UP_GRACES = 4  # 8 minutes: until then a slowdown must be shown to be steady
MAX_WARM_UP_GRACES = 10  # 20 minutes: until then one that is visibly fading is excused
TREND_SIGMAS = 2.5  # more than the usual 2, since the line is looked at again and again
# A hiccup is this far over the median of the samples before it: as a ratio, and in median steps.
HICCUP_SAMPLES, HICCUP_RATIO, HICCUP_STEPS = 15, 1.15, 4.0
MIN_TREND_SAMPLES, TREND_SAMPLES = 4, 60  # a line needs some; five minutes of them suffice
LATE_SAMPLES = 40  # a fall that ended over three minutes ago excuses nothing
SCAN_TREND_SHARE = 0.6  # of a live scan: the rest leaves time to confirm what did not fall
WANDER = 0.05  # a healthy pod's speed drifts by up to this much in a minute or two
WARM_UP_PACE = 0.75  # of the straight line to the limit, since a warm-up may start slowly

# Waiting (signals/waiting.py)

SLOW_WAIT_RATIO = 2.0  # waits differ far more between healthy pods than executions do
MAX_WAIT_LOAD_RATIO = 2.0  # a peer with under half of this pod's load says nothing of its waits
WAIT_LOAD_EXPONENT = 3  # waiting grows much faster than load, so a quieter peer is marked up
MOSTLY_OWN_WORK = 0.6  # of the instances' busy time, for waits to be judged
MIN_TAIL_REQUESTS = 500  # five of them lie past the 99th percentile

# Serving (signals/failures.py, overload.py, stall.py)

TOLERATED_SHARE, FAILING_SHARE = 0.05, 0.075  # a twentieth is never failing, and a tenth always is
FAILURE_URGENCY = 3.0  # times quicker than a slowdown: no healthy pod's failures come and go
PEER_FAILURE_SHARE = 0.5  # of this pod's failures: peers that have as many share its trouble
REJECTING_SHARE = 0.01  # of requests, timed out in the queue
QUEUE_FULL_SHARE = 0.1  # of readings, since one is taken only each interval
SLOT_WAIT_SECONDS = 1.0  # no batching delay makes a sequence wait this long for an idle instance
STALL_EXECUTIONS = 5  # of the longest seen, with nothing finishing

# Instances (balance.py)

SLOW_INSTANCE_RATIO = 1.5  # instances on one GPU share it unevenly
STARVED_SHARE = 0.1  # of the typical sibling's executions
MIN_SIBLING_EXECUTIONS, MIN_SIBLING_BUSY_SHARE = 30, 0.1  # with less, any one may go unneeded
