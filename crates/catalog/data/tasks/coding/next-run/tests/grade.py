from grading import case, expect, finish, require, run

NEW_YORK = "America/New_York"
# From the start of 2024, in UTC: a schedule, and the dates on whose midnight it fires.
DATES = {
    "steps count on through a wrap": ("0 0 1 nov-apr/2 *", "2024-03-01 2024-11-01 2025-01-01"),
    "weekdays wrap": ("0 0 * * FRI-mon/2", "2024-01-05 2024-01-07 2024-01-12"),
    "days wrap after 31": ("0 0 30-3/2 feb *", "2024-02-01 2024-02-03 2025-02-01"),
    "day or weekday": ("0 0 9 * fri", "2024-01-05 2024-01-09 2024-01-12"),
    "a stepped star restricts": ("0 0 */10 * sun", "2024-01-07 2024-01-11 2024-01-14"),
    "a full range is not a star": ("0 0 20 * 0-6", "2024-01-02 2024-01-03"),
    "days from the end": ("0 0 l,L-29 * *", "2024-01-02 2024-01-31 2024-02-29 2024-03-02"),
    "the nearest weekday stays in its month": ("0 0 1W 6,9 *", "2024-06-03 2024-09-02"),
    "the nearest weekday to the 31st": (
        "0 0 31w 3-8 *",
        "2024-03-29 2024-05-31 2024-07-31 2024-08-30",
    ),
    "fifth and last weekdays": ("0 0 * 2,3 sat#5,1#L", "2024-02-26 2024-03-25 2024-03-30"),
    "a rare date": ("0 0 * 2 thu#5", "2024-02-29 2052-02-29 2080-02-29 2120-02-29"),
}
# A zone, an instant, a schedule, and what follows the date in each line.
CHANGES = {
    "later means strictly later": (
        "UTC",
        "2024-05-01T12:00:00+02:00",
        "*/25 * * * *",
        "10:25+00:00 10:50+00:00 11:00+00:00",
    ),
    "skipped times fire once, at the jump": (
        NEW_YORK,
        "2024-03-10T06:59:59Z",
        "15,45 2,3 * * *",
        "03:00-04:00 03:15-04:00",
    ),
    "the jump is not doubled": (
        NEW_YORK,
        "2024-03-10T06:00:00Z",
        "0 2-4 * * *",
        "03:00-04:00 04:00-04:00",
    ),
    "an hourly schedule skips": (
        NEW_YORK,
        "2024-03-10T06:00:00Z",
        "30 0-23 * * *",
        "01:30-05:00 03:30-04:00",
    ),
    "repeated times fire once": (
        NEW_YORK,
        "2024-11-03T04:00:00Z",
        "30 1,2 * * *",
        "01:30-04:00 02:30-05:00",
    ),
    "even when asked during the repeat": (
        NEW_YORK,
        "2024-11-03T06:10:00Z",
        "30 1,2 * * *",
        "02:30-05:00",
    ),
    "an hourly schedule repeats": (
        NEW_YORK,
        "2024-11-03T05:20:00Z",
        "10,40 5-4 * * *",
        "01:40-04:00 01:10-05:00 01:40-05:00 02:10-05:00",
    ),
    "a jump of half an hour": (
        "Australia/Lord_Howe",
        "2024-10-06T01:00:00+10:30",
        "10,40 2 * * *",
        "02:30+11:00 02:40+11:00",
    ),
}
WRONG = ["* * * *", "60 * * * *", "* * * * 7", "*/0 * * * *", "5/2 * * * *", "1,,2 * * * *"]
WRONG += ["* * L-31 * *", "* * * * mon#6", "* L * * *", "* * * mon *", "1_0 * * * *", "* * 0W * *"]
START = "2024-01-01T00:00:00Z"


def prints(lines, after, schedule, *options, code=0):
    count = str(len(lines) + code)
    ran = run("/app/nextrun", "-n", count, "--after", after, *options, schedule)
    expect((ran.returncode, ran.stdout.splitlines()), (code, lines), schedule)


def refuses(*rows):
    for arguments in rows:
        ran = run("/app/nextrun", *arguments)
        expect((ran.returncode, ran.stdout), (2, ""), " ".join(arguments))
        require(ran.stderr, f"no message for {arguments}")


def runs_out():
    prints([], START, "* * 30 feb *", code=1)
    prints(["2196-02-29T00:00:00+00:00"], "2193-01-01T00:00:00Z", "0 0 29 2 *", code=1)


for name, (schedule, dates) in DATES.items():
    case(name, prints, [f"{it}T00:00:00+00:00" for it in dates.split()], START, schedule)
for name, (zone, after, schedule, times) in CHANGES.items():
    lines = [f"{after[:11]}{it[:5]}:00{it[5:]}" for it in times.split()]
    case(name, prints, lines, after, schedule, "--zone", zone)
samoa = ["2011-12-31T00:00:00+14:00", "2012-01-30T12:00:00+14:00"]
case(
    "a skipped day", prints, samoa, "2011-12-01T00:00:00Z", "0 12 30 * *", "--zone", "Pacific/Apia"
)
case("a schedule runs out", runs_out)
case("wrong schedules are refused", refuses, *(["--after", START, it] for it in WRONG))
options = [[START[:-1]], [START, "-n", "0"], [START, "--zone", "Mars/Base"]]
case("wrong options are refused", refuses, *(["--after", *it, "* * * * *"] for it in options))
finish()
