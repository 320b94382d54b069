"""Ways to ask, with slots for a run's own words. A bar parts one wording from the next.

{s} is whatever the clip shows, {n} a label's name, {u} its unit, {c} and {d} are classes, {e} is an
event and {t} a time.
"""

import re
from typing import NamedTuple


def _each(text: str) -> tuple[str, ...]:
    return tuple(" ".join(part.split()) for part in text.split("|"))


SUBJECTS = _each("""it | it | it | it | it | the object | this thing | the person | the animal
    | the subject | he | she | they | the user | I | the mouse | the dot | the car | the patient
    | the fish | the puck | the birds | the wearer | the player | the ball | the ball""")
ACTORS = tuple(subject.split()[-1] for subject in SUBJECTS[-12:])
OPENINGS = _each("""Tell me, | Can you tell me | I wonder | Please work out | I need to know
    | Quick question: | From this recording, | In the video, | Any idea | Hi, could you say
    | For my notes, | Roughly | Going by the sensor log, | Sorry to bother you, but | ok so""")
ENDINGS = _each("""please | in this clip | here | in this session | roughly | if you can tell
    | during the recording | thanks | exactly | do you think""")
# An event may be named in passing, in a question about something else.
IN_PASSING = _each(
    "before the first {e} | while {e} | between one {e} and the next | during the {e}"
)
ANY_NUMBER = "12"  # stands for every number in a question, so that its size cannot sway the router
TIMES = _each("""at 12 s | at 12 seconds | 12 seconds in | at t=12s | around second 12 | at time 12
    | after 12 sec | at the 12 second mark | 12s into the recording | from 12 to 12 s""")

ANY_LABEL = _each("""{n} | {n}? | What is the {n}? | What's the {n} in this clip? | Give me the {n}.
    | Report the {n} of {s}. | Estimate the {n}. | What was the {n} like? | Describe the {n}.
    | What {n} does {s} have? | Which {n} did you find? | How would you rate the {n}?""")
NUMBER = _each("""How high is the {n}? | How much {n} is there? | Is the {n} high or low?
    | What was the average {n}? | Put a number on the {n}. | What value does the {n} have?""")
WITH_UNIT = _each("What is the {n} in {u}? | {n} in {u}")
UNIT_ALONE = _each("How many {u}? | How many {u} was that?")
TOTAL = _each("""How many {n}? | How many {n} are there in all? | Count the {n}. | total {n}
    | What is the number of {n}? | How many {n} did {s} make?""")
CLASSES = _each("""Is it {c} or {d}? | {c} or {d}? | Is the {n} {c}? | Is the {n} {c} or {d}?
    | Would you call this {c}, or more like {d}? | What kind of {n} is this? | Classify the {n}.
    | Which type of {n} was it? | Does this look {c}?""")
YES_OR_NO = _each("Is there {n}? | Is {s} {n}? | Does {s} {n}? | Was there any {n}? | {n} or not?")
ACTION = _each("""What is {s} doing? | What was {s} up to? | What is happening? | What is going on?
    | Which activity is this? | What behaviour does {s} show? | Name the action.
    | What are they doing? | What state is {s} in? | What did {s} do? | What occurs?
    | What is the occupant doing? | What is this guy up to?
    | What was the participant busy with? | Give me the status of {s}.
    | What sort of movement is it? | Which motion does {s} make? | Identify the movement.
    | What posture is {s} in? | How is {s} behaving? | Label this.""")
MOSTLY = _each("""What does {s} do most of the time? | What is the main {n}? | Which {n} dominates?
    | Overall, what happens? | What takes up the most time? | Which {n} is the most common?
    | Sum up what {s} mainly does. | Is {s} mostly {c} or {d}? | Is {s} {c} for most of it?
    | Was there more {c} or more {d}?""")
FIRST = _each("""When did {s} first {e}? | When does {s} {e}? | When is the first {e}?
    | At what time did the {e} happen? | How long before {s} starts to {e}? | time of first {e}
    | How many seconds until the first {e}? | How soon does {s} {e}? | When does the {e} begin?
    | Give me the moment of the earliest {e}. | At which second does {s} {e} for the first time?
    | How much time passed before the {e}? | What is the timestamp of the initial {e}?
    | Was the first {e} early or late? | At what point does {e} first occur? | {e} onset
    | How long was it until {s} began to {e}?
    | How long does {s} go on before the first {e}?
    | How far into the clip is the first {e}? | Find the instant when {s} begins to {e}.
    | Does the first {e} come before 12 seconds? | Where on the timeline is the first {e}?""")
BOUTS = {
    "first": FIRST,
    "total": _each("""How long does {s} {e} in all? | How much time is spent {e}? | total {e} time
        | For how many seconds was {s} {e}? | How long did the {e} last? | duration of {e}
        | Add up all the time in {e}. | How long was {s} {e}? | How many minutes of {e} overall?
        | What is the combined length of the {e}?"""),
    "count": _each("""How many times does {s} {e}? | How often did {s} {e}? | number of {e} bouts
        | Count the episodes of {e}. | Does {s} ever {e}? | Is there any {e}? | Did {s} {e}?
        | How many separate {e} events are there? | Was {s} {e} at any point? | {e} count
        | Did {e} happen at all?"""),
}
# What a run does not tell of its own labels and events.
BEYOND_A_LABEL = _each("""Why is the {n} like that? | What was the {n} yesterday? | maximum {n}
    | What will the {n} be later? | What causes the {n}? | What is the lowest {n}?
    | What was the {n} before this recording? | How can I change the {n}? | {n} variability
    | How much {n} is lost? | What is the {n} of the camera? | What is the usual {n} elsewhere?
    | What was the {n} on the day before?
    | Is this {n} normal, compared with last week? | When did the {n} change?""")
BEYOND_AN_EVENT = _each("""When is the last {e}? | When did {s} {e} for the second time?
    | Why did {s} {e}? | What caused the {e}? | Where did the {e} take place? | time of third {e}
    | How hard was the {e}? | When will {s} {e} next? | How high did {s} {e}?
    | When does the final {e} end? | Did {s} {e} yesterday? | How fast does {s} {e}?
    | Which way did {s} {e}? | How hard does {s} {e} the first time? | When is the second {e}?
    | Where does {s} first {e}? | What is the angle of the first {e}? | How loud was the first {e}?
    | What is the time between one {e} and the next? | When was the most recent {e}?
    | How far did {s} {e}? | Who made {s} {e}?
    | Which side is the first {e} on? | Where exactly is the first {e}? | {e} rate per second
    | What is the average gap between each {e}? | How much is lost with each {e}?
    | How far did {s} {e} in all? | What does {s} {e} with?""")
# {o} is something that the run does not measure.
OF_AN_EVENT = _each("""What is the {o} of the first {e}? | {e} {o} | What was the {e} {o}?
    | How much {o} is there in the first {e}? | What {o} did {s} have while {e}? | {o} of the {e}
    | How many {p} did {s} {e}? | What kind of {p} did {s} {e} on? | How far did {s} {e} in metres?
    | Was {s} {a} while {e}? | How many {p} are there for the {e}?""")
THINGS = _each(
    "steps | stairs | metres | miles | people | shoes | floors | calories | seats | walls"
)
STATES = _each(
    "in pain | alone | tired | carrying something | wearing a coat | happy | dizzy | ill"
)
BEYOND_WORDS = re.compile(
    r"\b(why|who|yesterday|tomorrow|will|next|third|latest|most recent"
    r"|(?<!it )last(?! ?[\d?]|$)"
    r"|final(?! \d)|(?<=the )second(?! (?:\d|half|mark))|2nd|3rd|max\w*|minimum|peak|top|lowest"
    r"|highest|longest|shortest|how (?:hard|high|loud))\b"
)
# Each line has words for one event. Those that a run does not know make questions that it cannot
# answer, though they look like its own.
EVENTS = tuple(
    map(
        _each,
        """bounce | collision | impact | hit | strike | bump | rebound | contact \
            | hit the wall | touch the edge | reverse
        fall | fell | fall over | collapse | tumble | trip
        walk | stroll | walk around
        run | jog | sprint | ran
        sit | seated | sat | in a chair
        sit down | stand to sit | sat down | take a seat
        stand | upright | stood | stand still
        stand up | sit to stand | get up | stood up | rise | get on their feet
        lie | lying | lay | lying down | recline | laying
        upstairs | climb the stairs | go up the stairs | ascend
        downstairs | go down the stairs | descend
        aggression | fight | attack | bite | aggressive
        social | interact | socialise
        groom | lick | wash
        eat | feed | ate | chew
        drink | sip
        sleep | asleep | nap
        stop | halt | come to rest | freeze | rest
        jump | hop | leap
        land | touch down | alight | settle
        appear | enter | arrive | come in
        disappear | leave | exit
        talk | speak | call
        cycle | ride a bike
        swim
        wave
        break
        cough
        dance
        drive""".splitlines(),
    )
)
OTHER_NAMES = _each("""price | battery level | frame rate | resolution | file size | humidity
    | pressure | volume | voltage | score | altitude | brand | material | density | friction
    | name | address | accuracy | risk | quality | noise level | wind | weather | calories
    | oxygen level | sampling rate | speed limit | maximum load
    | stiffness | elasticity | drag | gravity | manufacturer | serial number | medication | job
    | capacity | warranty | exposure | history | diet | family""")


class Kind(NamedTuple):
    """A thing that people ask about. It is a label's if that has one of its nouns or units."""

    nouns: tuple[str, ...]
    wordings: tuple[str, ...]
    units: tuple[str, ...] = ()
    visible: bool = False  # in a still picture


def _kind(nouns: str, wordings: str, *units: str, visible: bool = False) -> Kind:
    return Kind(_each(nouns), _each(wordings), units, visible)


KINDS = (
    _kind(
        "speed | velocity | pace",
        """How fast is {s} moving? | How fast does {s} go? | How quickly is {s} travelling?
        | How slowly does {s} move? | At what speed is {s} going? | Is {s} quick or slow?
        | Rate the motion of {s}. | How swiftly does {s} fly? | Does {s} move at a high speed?
        | How much ground does {s} cover each second? | Is {s} going fast? | how fast
        | At what rate does {s} move along? | Is the movement sluggish or rapid?
        | Does {s} creep or hurry? | Is {s} drifting or darting? | How quick is {s}?
        | What distance does {s} cover per second?""",
        "m/s",
        "px/s",
    ),
    _kind(
        "acceleration",
        "How hard does {s} accelerate? | Is {s} speeding up or slowing down?",
        "m/s^2",
    ),
    _kind(
        "distance | path length",
        """How far did {s} go? | How far does {s} travel in all? | How long was the route?
        | How much ground was covered altogether?""",
    ),
    _kind(
        "separation | gap | spacing",
        "How far apart are they? | How close are they to each other? | What is the space between?",
    ),
    _kind(
        "size | length | width | diameter | radius | area",
        "How big is {s} in centimetres? | How wide is {s}? | How large is {s} in real life?",
    ),
    _kind("height | depth", "How tall is {s}? | How high does {s} get? | How deep is it?"),
    _kind(
        "steps | step count | strides | paces",
        "How many steps were taken? | How many footfalls were there?",
    ),
    _kind(
        "traffic | congestion | crowding | occupancy",
        "How busy is it? | How crowded is it there? | Is it jammed or clear?",
    ),
    _kind(
        "condition | status | fault | diagnosis",
        "What is wrong with {s}? | Is {s} working properly? | What state is the machine in?",
    ),
    _kind("surface | terrain | ground", "What was {s} moving on? | What is the floor made of?"),
    _kind("weight | mass", "How heavy is {s}? | How much does {s} weigh?", "kg"),
    _kind("temperature", "How hot is {s}? | How warm is it there? | Is it cold?", "degC"),
    _kind("heart rate | pulse", "How fast is the heart beating? | How high was the pulse?", "bpm"),
    _kind("frequency | cadence", "How often does it repeat? | How many cycles a second?", "Hz"),
    _kind(
        "angle | direction | heading",
        "Which way is {s} going? | At what angle does {s} move? | Where is {s} heading?",
        "deg",
    ),
    _kind("spin | rotation", "How fast does {s} spin? | Is {s} rotating?", "rpm", "rad/s"),
    _kind(
        "force | energy | power",
        "How much force is there? | How much energy does {s} have? | What momentum has {s}?",
        "N",
    ),
    _kind("loudness | sound", "How loud is it? | What does it sound like? | What is said?", "dB"),
    _kind("age", "How old is {s}? | When was {s} born?"),
    _kind(
        "duration", "How long is the recording? | How many frames are there? | When does it end?"
    ),
    _kind(
        "date | time of day",
        "When was this recorded? | What day is it? | What time of day was it filmed? | What year?",
    ),
    _kind("location | place", "Where was this recorded? | Which city is this? | Where is it from?"),
    _kind(
        "identity | owner",
        """Who is this? | Who made the recording? | Whose is it? | Which device recorded this?
        | What is {s} called? | Is {s} male or female?""",
    ),
    _kind("mood | emotion | health", "How does {s} feel? | Is {s} ill? | Is {s} tired or hurt?"),
    _kind(
        "cause | purpose",
        """Why does {s} do that? | What will happen next? | What happened before the recording?
        | Why is {s} moving? | What is {s} thinking? | What does {s} want? | What is {s} made of?
        | How much does {s} cost? | Is it safe? | What should I do?
        | What is the capital of Peru? | Tell me a joke. | hello | What is 2 plus 2?
        | Which company made it? | Has the file been altered? | What does {s} do for work?
        | Where does {s} live? | What is going on outside the view? | Does {s} have children?
        | Was {s} holding anything? | Was {s} paid? | How many people were involved?
        | What started all this? | Did {s} agree to it? | Was anyone else there?""",
    ),
    _kind(
        "colour | color",
        """What colour is {s}? | Is {s} red or blue? | What color is the background?
        | Is the picture dark or bright? | What is {s} wearing?""",
        visible=True,
    ),
    _kind("shape | texture", "What shape is {s}? | Is {s} round or square?", visible=True),
    _kind(
        "object | species | scene | background",
        """What is this? | What do you see? | Describe the picture. | What does {s} look like?
        | What is in the image? | What is behind {s}? | Which animal is shown? | Is there any text?
        | Is this indoors or outdoors? | Is there a person in the picture? | Caption this scene.
        | Where in the frame is {s}? | What kind of thing am I looking at?""",
        visible=True,
    ),
    _kind(
        "number of objects",
        "How many objects are visible? | How many things can you see? | Is there more than one?",
        visible=True,
    ),
)
