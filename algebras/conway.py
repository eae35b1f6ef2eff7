"""Conway's polynomials, for the fields of up to 2 ** 16 elements that are not prime.

That of degree m modulo p is the first primitive polynomial whose root, raised to the power
(p ** m - 1) / (p ** d - 1), is a root of Conway's polynomial of degree d for each d that divides m.
Polynomials go in dictionary order from the highest power down, with every second sign changed.
"""

CONWAY: dict[int, tuple[int, ...]] = {
    2: (
        0x7, 0xB, 0x13, 0x25, 0x5B, 0x83, 0x11D, 0x211,
        0x46F, 0x805, 0x10EB, 0x201B, 0x40A9, 0x8035, 0x1002D,
    ),
    3: (17, 34, 137, 250, 908, 2206, 7154, 19759, 61160),
    5: (47, 143, 747, 3148, 16777),
    7: (94, 641, 2677, 16818),
    11: (200, 1362, 15721), 13: (327, 2234, 29226), 17: (564, 4944), 19: (705, 6952),
    23: (1017, 12231), 29: (1539, 24474), 31: (1863, 29850), 37: (2592, 50910), 41: (3245,),
    43: (3658,), 47: (4329,), 53: (5408,), 59: (6905,), 61: (7383,), 67: (8712,), 71: (9947,),
    73: (10444,), 79: (12406,), 83: (13697,), 89: (15222,), 97: (18726,), 101: (20000,),
    103: (21120,), 107: (22472,), 109: (23659,), 113: (24185,), 127: (32134,), 131: (33800,),
    137: (36719,), 139: (38505,), 149: (43808,), 151: (45306,), 157: (48518,), 163: (52488,),
    167: (55616,), 173: (59168,), 179: (62831,), 181: (64800,), 191: (72790,), 193: (74310,),
    197: (76635,), 199: (78011,), 211: (88200,), 223: (99015,), 227: (101471,), 229: (104659,),
    233: (108348,), 239: (113771,), 241: (115446,), 251: (123749,),
}  # fmt: skip
"""For each prime, those of degree 2, 3 and so on. A number's digits are the coefficients."""
