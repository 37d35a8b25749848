"""Words that rule each other out: opposites, and members of one small set."""

_SETS = """
first last, first second third fourth fifth, two three four five six seven eight ten,
hundreds thousands millions, million billion, days weeks months years, day night, decade century,
morning evening, spring summer autumn winter, Monday Tuesday Wednesday Thursday Friday Sunday,
January February March April June July August September October November December,
north south east west, northern southern eastern western, North South East West,
Northern Southern Eastern Western, red blue green yellow black white,
father mother uncle brother sister son daughter wife husband, men women children, man woman,
male female, king queen, parents children, teachers students, friend enemy, allies enemies,
before after during, above below, over under, inside outside, up down,
always never rarely, often rarely, usually rarely, commonly rarely, all some none,
most least, more less, majority minority, maximum minimum,
largest smallest, biggest smallest, highest lowest, longest shortest, oldest newest youngest,
earliest latest, best worst, fastest slowest, strongest weakest, closest farthest,
larger smaller, higher lower, upper lower, longer shorter, older newer younger, earlier later,
better worse, faster slower, stronger weaker, greater lesser, inner outer,
high low, large small, big small, long short, early late, new old, good bad, strong weak,
hot cold, warm cool, wet dry, rich poor, heavy light, fast slow, easy difficult, cheap expensive,
simple complex, same different, similar different, major minor, main minor, primary secondary,
common rare, public private, modern ancient, former current future, original final,
positive negative, internal external, local national international, domestic foreign,
urban rural, natural artificial, general specific, permanent temporary, true false,
liberal conservative, religious secular, military civilian, physical mental, left right,
top bottom, front back, allowed forbidden, required optional, present absent,
legal illegal, formal informal, official unofficial, direct indirect, directly indirectly,
known unknown, popular unpopular, important unimportant, successful unsuccessful, able unable,
possible impossible, likely unlikely, necessary unnecessary, available unavailable,
effective ineffective, active inactive, stable unstable, equal unequal, dependent independent,
success failure, victory defeat, advantage disadvantage, growth decline, birth death, war peace,
beginning end, presence absence, input output, supporters opponents, imports exports,
increase decrease, increases decreases, increased decreased, increasing decreasing,
increase reduce, increased reduced, rise fall, rose fell, raise lower, grow shrink, grew shrank,
begin end, began ended, start stop, started stopped, open close, opened closed,
win lose, won lost, gain lose, gained lost, succeed fail, succeeded failed,
born buried, live die, lived died, join leave, joined left, enter leave, arrive depart,
buy sell, bought sold, send receive, sent received, give take, gave took, import export,
create destroy, created destroyed, build demolish, built demolished, founded dissolved,
established abolished, introduced abolished, add remove, added removed, found lost,
support oppose, supported opposed, accept reject, accepted rejected, adopted rejected,
approve reject, approved rejected, agree disagree, agreed refused, passed repealed,
include exclude, includes excludes, included excluded, allow forbid, allows prevents,
cause prevent, causes prevents, caused prevented, help hinder, helped hindered,
improve worsen, improved worsened, encourage discourage, encouraged discouraged,
attack defend, attacked defended, praised criticized, use avoid, used avoided, keep abandon,
appear disappear, continue stop, continued stopped, followed preceded, expand shrink
"""


def _contrasts() -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for words in map(str.split, _SETS.split(",")):
        for word in words:
            found.setdefault(word, []).extend(other for other in words if other != word)
    return found


CONTRASTS = _contrasts()
