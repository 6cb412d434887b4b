import argparse
import calendar
import re
import sys
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

MONTHS = {name.lower(): n for n, name in enumerate(calendar.month_abbr) if n}
WEEKDAYS = {name.lower(): (n + 1) % 7 for n, name in enumerate(calendar.day_abbr)}


def number(text, low, high, names=()):
    if text in names:
        return names[text]
    if not re.fullmatch("[0-9]+", text) or not low <= int(text) <= high:
        raise ValueError(f"bad value {text!r}")
    return int(text)


def values(item, low, high, names=()):
    span, slash, step = item.partition("/")
    if span != "*" and "-" not in span:
        return [number(item, low, high, names)]
    ends = [low, high] if span == "*" else [number(it, low, high, names) for it in span.split("-")]
    (first, last), size = ends, high - low + 1
    counted = range(0, (last - first) % size + 1, number(step, 1, sys.maxsize) if slash else 1)
    return [low + (first - low + it) % size for it in counted]


def field(text, *bounds):
    return sorted({value for item in text.split(",") for value in values(item, *bounds)})


# These two give a function from a month (each day's weekday, by day) to the days that match.
def day_item(item):
    if item == "l" or item.startswith("l-"):
        back = 0 if item == "l" else number(item[2:], 1, 30)
        return lambda month: [len(month) - back]
    if item.endswith("w"):
        day = number(item[:-1], 1, 31)
        return lambda month: sorted(
            (it for it in month if 1 <= month[it] <= 5 and day in month),
            key=lambda it: abs(it - day),
        )[:1]
    days = values(item, 1, 31)
    return lambda month: days


def weekday_item(item):
    name, mark, nth = item.partition("#")
    wanted = [number(name, 0, 6, WEEKDAYS)] if mark else values(item, 0, 6, WEEKDAYS)
    part = slice(None)
    if mark:
        part = slice(-1, None) if nth == "l" else slice(number(nth, 1, 5) - 1, int(nth))
    return lambda month: [it for it in month if month[it] in wanted][part]


def instants(wall, zone, is_hourly):
    first, second = (wall.replace(tzinfo=zone, fold=it).astimezone(UTC) for it in (0, 1))
    if first <= second:
        return [first, second] if is_hourly else [first]
    while second.astimezone(zone).replace(tzinfo=None) < wall:
        second += timedelta(minutes=1)
    return [] if is_hourly else [second]


def firings(schedule, zone, after, count):
    minute, hour, day, month, weekday = schedule.lower().split()
    minutes, hours, months = field(minute, 0, 59), field(hour, 0, 23), field(month, 1, 12, MONTHS)
    rules = [day_item(it) for it in day.split(",") if day != "*" or weekday == "*"]
    rules += [weekday_item(it) for it in weekday.split(",") if weekday != "*"]
    start, found, spare = (after - timedelta(days=2)).replace(tzinfo=None), set(), 2
    for year, month in ((y, m) for y in range(start.year, 2200) for m in months):
        monday, length = calendar.monthrange(year, month)
        days = {it: (monday + it) % 7 for it in range(1, length + 1)}
        for day in sorted({it for rule in rules for it in rule(days) if it in days}):
            if datetime(year, month, day) < start:
                continue
            for wall in (datetime(year, month, day, h, m) for h in hours for m in minutes):
                found.update(it for it in instants(wall, zone, len(hours) == 24) if it > after)
            # A repeat can reach across midnight, so one more day is looked at.
            spare -= len(found) >= count
            if not spare:
                return sorted(found)[:count]
    return sorted(found)[:count]


parser = argparse.ArgumentParser()
parser.add_argument("--after", required=True, type=datetime.fromisoformat)
parser.add_argument("--zone", default="UTC")
parser.add_argument("-n", default=1, type=int)
parser.add_argument("schedule")
args = parser.parse_args()
if args.n < 1 or args.after.tzinfo is None:
    parser.error("the count must be 1 or more, and the instant needs an offset")
try:
    zone = ZoneInfo(args.zone)
    found = firings(args.schedule, zone, args.after, args.n)
except (ValueError, KeyError, OSError) as error:
    parser.error(str(error))
for instant in found:
    print(instant.astimezone(zone).isoformat())
sys.exit(len(found) < args.n)
