"""One expert's network, typed in each format with what such files hold beside the tables.

The decision Service bears on Wear, and Noise has no table yet. Leak has two parents of different
sizes and no symmetry, so a wrong order of cells shows. BIF has no decisions, so there Service is
a chance node.
"""

import re

import numpy as np
import pandas as pd

import bnlearn_params as bp

WEAR = [[0.6, 0.3, 0.1], [0.8, 0.15, 0.05]]
LEAK = [[[0.99, 0.01], [0.9, 0.1]], [[0.8, 0.2], [0.7, 0.3]], [[0.6, 0.4], [0.25, 0.75]]]

DNE = """// ~->[DNET-1]->~
bnet Pump {
comment = "Elicited in 2019; probs = (1, 2);";
node Service {
\tkind = DECISION;
\tdiscrete = TRUE;
\tstates = (skip, act);
\tparents = ();
\tfunctable = (act);
\tbelief = (0, 1);
\tvisual V1 { center = (100, 20); };
\t};
node Wear {
\tkind = NATURE;
\tdiscrete = TRUE;
\tstates = (lo, mid, hi);
\tparents = (Service);
\tprobs =
\t\t// lo  mid  hi       // Service
\t\t((0.6, 0.3, 1e-1),   // skip; 0.5
\t\t (0.80, .15, 0.05)); // act ;
\ttitle = "Bearing wear, é";
\tbelief = (0.8, 0.15, 0.05);
\tuser U1 { Source = "manual"; };
\tvisual V1 { center = (100, 120); };
\t};
node Noise {
\tkind = NATURE;
\tdiscrete = TRUE;
\tstates = (quiet, loud);
\tparents = (Wear); // to do
\tvisual V1 { center = (20, 220); };
\t};
node Leak {
\tkind = NATURE;
\tdiscrete = TRUE;
\tstates = (no, yes);
\tparents = (Wear, Noise);
\tprobs = (0.99, 0.01, 0.9, 0.1, /* mid */ 0.8, 0.2, 0.7, 0.3, 0.6, 0.4, 0.25, 0.75);
\tvisual V1 { center = (200, 320); };
\t};
node Cost { kind = UTILITY; discrete = FALSE; parents = (Leak); functable = (0, -750); };
};
"""

NET = """% Elicited in 2019
net { HR_Grid_X = "10"; }
decision Service { states = ("skip" "act"); position = (100 320); }
node Wear { label = "Bearing wear, é"; position = (100 220); states = ("lo" "mid" "hi"); }
node Noise { position = (20 120); states = ("quiet" "loud"); HR_Desc = "data = (1 2);"; }
node Leak { position = (200 20); states = ("no" "yes"); }
utility Cost { }
potential (Service) { }
potential (Wear | Service)
{
  data = ((0.6 0.3 1e-1)   % skip; 0.5
          (0.80 .15 0.05)); % act
}
potential (Noise | Wear)
{
}
potential (Leak | Wear Noise) {
  data = (((0.99 0.01) (0.9 0.1)) ((0.8 0.2) (0.7 0.3)) ((0.6 0.4) (0.25 0.75)));
}
potential (Cost | Leak) { data = (0 -750); }
"""

XDSL = """<?xml version="1.0" encoding="UTF-8"?>
<smile version="1.0" id="Pump">
\t<nodes>
\t\t<decision id="Service"><state id="skip" /><state id="act" /></decision>
\t\t<cpt id="Wear" note="é > 1">
\t\t\t<state id="lo" /><state id="mid" /><state id="hi" />
\t\t\t<parents>Service</parents>
\t\t\t<probabilities>0.6 0.3 1e-1 <!-- 0.5 --> 0.80 .15 0.05</probabilities>
\t\t</cpt>
\t\t<cpt id="Noise">
\t\t\t<state id="quiet" /><state id="loud" />
\t\t\t<parents>Wear</parents>
\t\t\t<property id="status">to do</property>
\t\t</cpt>
\t\t<cpt id="Leak">
\t\t\t<state id="no" /><state id="yes" />
\t\t\t<parents>Wear Noise</parents>
\t\t\t<probabilities>0.99 0.01 0.9 0.1 0.8 0.2 0.7 0.3 0.6 0.4 0.25 0.75</probabilities>
\t\t</cpt>
\t\t<utility id="Cost"><parents>Leak</parents><utilities>0 -750</utilities></utility>
\t</nodes>
\t<extensions><genie version="1.0" name="Pump"><comment>Elicited in 2019</comment>
\t\t<node id="Service"><name>Service</name><position>80 10 120 30</position></node>
\t\t<node id="Wear"><name>Bearing wear, é</name><position>80 110 120 130</position></node>
\t\t<node id="Noise"><position>0 210 40 230</position></node>
\t\t<node id="Leak"><position>180 310 220 330</position></node>
\t</genie></extensions>
</smile>
"""

BIF = """// Elicited in 2019, é
network "Pump" { property "author Ann"; }
variable Service { type discrete [ 2 ] { skip, act }; property "position = (100, 20)"; }
variable Wear { type discrete [ 3 ] { lo, mid, hi }; property "position = (100, 120)"; }
variable Noise { type discrete [ 2 ] { quiet, loud }; property "position = (20, 220)"; }
variable Leak { type discrete [ 2 ] { no, yes }; property "position = (200, 320)"; }
probability ( Service ) { table 0.5, 0.5; }
probability ( Wear | Service ) {
  (act) 0.80, .15, 0.05;
  (skip) 0.6, /* 0.5; */ 0.3, 1e-1;
}
probability ( Noise | Wear ) {
  property "to do";
}
probability ( Leak | Wear, Noise ) {
  table 0.99 0.9 0.8 0.7 0.6 0.25 0.01 0.1 0.2 0.3 0.4 0.75;
}
"""

XMLBIF = """<?xml version="1.0" encoding="UTF-8"?>
<!-- Elicited in 2019, é -->
<BIF VERSION="0.3"><NETWORK><NAME>Pump</NAME>
  <VARIABLE TYPE="decision"><NAME>Service</NAME><OUTCOME>skip</OUTCOME><OUTCOME>act</OUTCOME>
    <PROPERTY>position = (100, 20)</PROPERTY></VARIABLE>
  <VARIABLE><NAME>Wear</NAME><OUTCOME>lo</OUTCOME><OUTCOME>mid</OUTCOME><OUTCOME>hi</OUTCOME>
    <PROPERTY>position = (100, 120)</PROPERTY></VARIABLE>
  <VARIABLE><NAME>Noise</NAME><OUTCOME>quiet</OUTCOME><OUTCOME>loud</OUTCOME>
    <PROPERTY>position = (20, 220)</PROPERTY></VARIABLE>
  <VARIABLE><NAME>Leak</NAME><OUTCOME>no</OUTCOME><OUTCOME>yes</OUTCOME>
    <PROPERTY>position = (200, 320)</PROPERTY></VARIABLE>
  <VARIABLE TYPE="utility"><NAME>Cost</NAME></VARIABLE>
  <DEFINITION><FOR>Wear</FOR><GIVEN>Service</GIVEN>
    <TABLE>0.6 0.3 1e-1 0.80 .15 0.05</TABLE></DEFINITION>
  <DEFINITION><FOR>Noise</FOR><GIVEN>Wear</GIVEN></DEFINITION>
  <DEFINITION><FOR>Leak</FOR><GIVEN>Wear</GIVEN><GIVEN>Noise</GIVEN>
    <TABLE>0.99 0.01 0.9 0.1 0.8 0.2 0.7 0.3 0.6 0.4 0.25 0.75</TABLE></DEFINITION>
  <DEFINITION><FOR>Cost</FOR><GIVEN>Leak</GIVEN><TABLE>0 -750</TABLE></DEFINITION>
</NETWORK></BIF>
"""

FILES = {"pump.dne": DNE, "pump.net": NET, "pump.xdsl": XDSL, "pump.bif": BIF, "pump.xml": XMLBIF}

# No case has Service = act or Wear = lo. Of the ten, four have Wear = mid and Noise = loud.
CASES = pd.DataFrame(
    {
        "Service": "skip",
        "Wear": ["hi"] * 6 + ["mid"] * 4,
        "Noise": ["quiet"] + ["loud"] * 9,
        "Leak": ["yes", "no"] * 5,
    }
)
NUMBER = re.compile(r"-?(?:\d+\.?\d*|\.\d+)(?:e-?\d+)?")


def refined(expert, cases=CASES, **options):
    return bp.fit(expert, cases, prior=bp.priors.Expert(expert, 10, per_row=True), **options)


def assert_same_tables(ours, theirs):
    for node in ours.nodes:
        np.testing.assert_allclose(ours.cpt(node).values, theirs.cpt(node).values, rtol=1e-11)


def is_subsequence(part, whole):
    rest = iter(whole)
    return all(item in rest for item in part)
