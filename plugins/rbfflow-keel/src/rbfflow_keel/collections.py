"""Which data sets belong together."""

import re

_CLASSIC = """
    abalone19 abalone9-18 ecoli-0-1-3-7_vs_2-6 ecoli-0_vs_1 ecoli1 ecoli2 ecoli3 ecoli4
    glass-0-1-2-3_vs_4-5-6 glass-0-1-6_vs_2 glass-0-1-6_vs_5 glass0 glass1 glass2 glass4 glass5
    glass6 haberman iris0 new-thyroid1 new_thyroid2 page-blocks-1-3_vs_4 page-blocks0 pima segment0
    shuttle-c0-vs-c4 shuttle-c2-vs-c4 vehicle0 vehicle1 vehicle2 vehicle3 vowel0 wisconsin
    yeast-0-5-6-7-9_vs_4 yeast-1-2-8-9_vs_7 yeast-1-4-5-8_vs_7 yeast-1_vs_7 yeast-2_vs_4
    yeast-2_vs_8 yeast1 yeast3 yeast4 yeast5 yeast6
    """

_LATER = """
    abalone-17_vs_7-8-9-10 abalone-19_vs_10-11-12-13 abalone-20_vs_8-9-10 abalone-21_vs_8
    abalone-3_vs_11 car-good car-vgood cleveland-0_vs_4 dermatology-6 ecoli-0-1-4-6_vs_5
    ecoli-0-1-4-7_vs_2-3-5-6 ecoli-0-1-4-7_vs_5-6 ecoli-0-1_vs_2-3-5 ecoli-0-1_vs_5
    ecoli-0-2-3-4_vs_5 ecoli-0-2-6-7_vs_3-5 ecoli-0-3-4-6_vs_5 ecoli-0-3-4-7_vs_5-6 ecoli-0-3-4_vs_5
    ecoli-0-4-6_vs_5 ecoli-0-6-7_vs_3-5 ecoli-0-6-7_vs_5 flare-F glass-0-1-4-6_vs_2 glass-0-1-5_vs_2
    glass-0-4_vs_5 glass-0-6_vs_5 kddcup-buffer_overflow_vs_back kddcup-guess_passwd_vs_satan
    kddcup-land_vs_portsweep kddcup-land_vs_satan kddcup-rootkit-imap_vs_back kr-vs-k-one_vs_fifteen
    kr-vs-k-three_vs_eleven kr-vs-k-zero-one_vs_draw kr-vs-k-zero_vs_eight kr-vs-k-zero_vs_fifteen
    led7digit-0-2-4-5-6-7-8-9_vs_1 lymphography-normal-fibrosis poker-8-9_vs_5 poker-8-9_vs_6
    poker-8_vs_6 poker-9_vs_7 shuttle-2_vs_5 shuttle-6_vs_2-3 winequality-red-3_vs_5
    winequality-red-4 winequality-red-8_vs_6 winequality-red-8_vs_6-7 winequality-white-3-9_vs_5
    winequality-white-3_vs_7 winequality-white-9_vs_4 yeast-0-2-5-6_vs_3-7-8-9
    yeast-0-2-5-7-9_vs_3-6-8 yeast-0-3-5-9_vs_7-8 zoo-3
    """

_MULTICLASS = """
    automobile balance car cleveland contraceptive dermatology flare hayes-roth lymphography
    newthyroid page-blocks splice zoo
    """

COLLECTIONS = {
    "classic": _CLASSIC.split(),
    "imbalanced": sorted((_CLASSIC + _LATER).split()),
    "multiclass": _MULTICLASS.split(),
}

_FAMILY = re.compile(
    r"kr-vs-k|page-blocks|hayes-roth|post-operative|led7digit|movement_libras|new.?thyroid"
    r"|winequality-[a-z]+|[a-z]+"
)


def family_of(name: str) -> str:
    """Name the table that a data set comes from: `glass` for `glass2` and `glass-0-4_vs_5`."""
    found = _FAMILY.match(name)
    return re.sub(r"new.thyroid", "newthyroid", found[0]) if found else name
