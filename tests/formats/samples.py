"""One small network, written for this project in each dialect that we read."""

import bnlearn_params as bp

GARDEN = bp.Network(
    bp.Structure(
        [("sky", "lawn"), ("hose", "lawn")],
        nodes=["sky", "hose", "lawn"],
        states={"sky": ["sun", "cloud", "rain"], "hose": ["on", "off"], "lawn": ["wet", "dry"]},
    ),
    {
        "sky": [0.5, 0.3, 0.2],
        "hose": [0.25, 0.75],
        "lawn": [[[0.7, 0.3], [0.1, 0.9]], [[0.8, 0.2], [0.4, 0.6]], [[1, 0], [1, 0]]],
    },
)
CHILD_FASTEST = "0.7 0.3 0.1 0.9 0.8 0.2 0.4 0.6 1 0 1 0"
CHILD_SLOWEST = "0.7 0.1 0.8 0.4 1 1 0.3 0.9 0.2 0.6 0 0"

BIF = """network unknown {
}
variable sky {
  type discrete [ 3 ] { sun, cloud, rain };
}
variable hose {
  type discrete [ 2 ] { on, off };
}
variable lawn {
  type discrete [ 2 ] { wet, dry };
}
probability ( sky ) {
  table 0.5, 0.3, 0.2;
}
probability ( hose ) {
  table 0.25, 0.75;
}
probability ( lawn | sky, hose ) {
  (sun, on) 0.7, 0.3;
  (cloud, on) 0.8, 0.2;
  (rain, on) 1, 0;
  (sun, off) 0.1, 0.9;
  (cloud, off) 0.4, 0.6;
  (rain, off) 1, 0;
}
"""
QUOTED_BIF = f"""// A comment; with | marks
network "The garden" {{ property "see http://example.org; or not" ;
variable "sky" {{ type discrete[3] {{ "sun" "cloud" "rain" }}; property "position = (1, 2)" ; }}
variable "hose" {{ property no semicolon here
  type discrete[9] {{ "on" "off" }}; }}
variable lawn {{ type discrete[2] {{ wet dry }}; property fast = lawn{{wet|dry}}; }}
probability ( "sky" ) {{ table 5.0E-1 // p(sun | nothing );
  0.3 /* and ; */ .2 ; }}
probability ( hose ) {{ default 0.25 0.75; }}
probability ( "lawn" "sky" "hose" ) {{ table {CHILD_SLOWEST}; }}
}}"""
DEFAULT_BIF = BIF.replace("  (rain, on) 1, 0;\n", "").replace("(rain, off)", "default")
DSC = """belief network "garden"
node sky { type : discrete [ 3 ] = { "sun", "cloud", "rain" }; position = (1, 2); }
node hose { name: "The hose"; type : discrete [ 2 ] = { "on", "off" }; }
node lawn { type : discrete [ 2 ] = { "wet", "dry" }; }
probability ( sky ) { 0.5, 0.3, 0.2; }
probability ( hose ) { 0.25, 0.75; }
probability ( lawn | sky, hose ) {
  (1, 1) : 0.4, 0.6; (0, 0) : 0.7, 0.3; (1, 0) : 0.8, 0.2; (0, 1) : 0.1, 0.9; default : 1, 0;
}
"""
NET = """% A comment
class garden { inputs = (); node_size = (80 40); HR_Desc = "a node { 100% \\"here\\" ; (";
discrete node sky { label = "The sky"; states = ("sun" "cloud" "rain"); }
node hose { states = (on off); }
node lawn { states = ("wet" "dry"); }
potential (sky) { data = ( 0.5 0.3 0.2 ); experience = 7; }
potential (hose |) { data = ( 0.25 0.75 ); }
potential (lawn | sky hose) { data
  = ((( 0.7 0.3 ) % sky=sun
  ( 0.1 0.9 ))(( 0.8 0.2 )( 0.4 0.6 ))(( 1 0 )( 1 0 ))); experience = ((1 2)(3 4)(5 6)); }
}
"""
XMLBIF = f"""<?xml version="1.0" encoding="ISO-8859-1"?>
<!DOCTYPE BIF [ <!ELEMENT BIF ( NETWORK )*> <!ATTLIST BIF VERSION CDATA #REQUIRED> ]>
<BIF VERSION="0.3" xmlns="urn:example"><NETWORK><NAME>garden</NAME>
<VARIABLE TYPE="nature"><NAME> sky </NAME>
<OUTCOME>sun</OUTCOME><OUTCOME>cloud</OUTCOME><OUTCOME>rain</OUTCOME></VARIABLE>
<VARIABLE><NAME>hose</NAME><OUTCOME>on</OUTCOME><OUTCOME>off</OUTCOME></VARIABLE>
<VARIABLE><NAME>lawn</NAME><OUTCOME>wet</OUTCOME><OUTCOME>dry</OUTCOME></VARIABLE>
<DEFINITION><FOR>sky</FOR><TABLE>0.5<!-- sun -->0.3 0.2</TABLE></DEFINITION>
<DEFINITION><FOR>hose</FOR><TABLE>0.25 0.75</TABLE></DEFINITION>
<DEFINITION><FOR>lawn</FOR><GIVEN>sky</GIVEN><GIVEN>hose</GIVEN>
<TABLE>{CHILD_FASTEST}</TABLE></DEFINITION>
</NETWORK></BIF>
"""
OLD_XMLBIF = (
    XMLBIF.replace("DEFINITION", "PROBABILITY")
    .replace("OUTCOME", "VALUE")
    .replace(CHILD_FASTEST, CHILD_SLOWEST)
    .replace("<?xml version", "<?XML VERSION")
)
XDSL = f"""<?xml version="1.0"?>
<smile version="1.0" id="garden"><nodes>
<cpt id="sky"><state id="sun"/><state id="cloud"/><state id="rain"/>
<probabilities>0.5 0.3 0.2</probabilities></cpt>
<cpt id="hose"><state id="on"/><state id="off"/><probabilities>0.25 0.75</probabilities></cpt>
<cpt id="lawn"><state id="wet"/><state id="dry"/><parents>sky hose</parents>
<probabilities>{CHILD_FASTEST}</probabilities></cpt>
</nodes><extensions><genie><node id="sky"><name>The sky</name></node></genie></extensions></smile>
"""
UAI = f"BAYES # note\n3\n3 2 2\n3\n3 0 1 2\n1 1\n1 0\n12\n{CHILD_FASTEST}\n2 .25 .75\n3 .5 .3 .2\n"

NAMED = {
    "plain.bif": BIF,
    "quoted.BIF": QUOTED_BIF,
    "default.bif": DEFAULT_BIF,
    "a.dsc": DSC,
    "a.net": NET,
    "a.xml": XMLBIF,
    "old.xmlbif": OLD_XMLBIF,
    "a.xdsl": XDSL,
}
ALL = {**NAMED, "a.uai": UAI}
DNE = r"""// ~->[DNET-1]->~
bnet Garden { comment = "A \"string\"; with {marks} // and \E2\80\93"; /# one /# two #/ #/
define node switch { kind = NATURE; discrete = TRUE; states = (on, off); parents = (); };
node note { kind = CONSTANT; discrete = FALSE; parents = (); };
node hose (switch) { statetitles = (, "turned, off"); probs = (.25); numcases = 8; };
node rain { kind = NATURE; discrete = FALSE; levels = (0, 2.5, INFINITY); parents = ();
  probs = // dry; wet;
    (0.8, 0.2);
  visual V1 { center = (1, 2); font = font { size = 9; }; };
};
node lawn { kind = NATURE; discrete = TRUE; states = (wet, dry); parents = (rain, hose);
  functable = ((wet, #1), (0, wet));
};
};
"""


PIECES = [b"", b"-", b"1e999", b"nan", b"\xff", b"/*", b"table", b"default", b"null", b"9" * 30]
PIECES += [bytes([byte]) for byte in b'{}()[]<>";,|:=%\\0 \n']


def damaged(content, random, truncate):
    """Return a file cut short, or with up to three small changes."""
    if truncate:
        return content[: random.integers(len(content))]
    for _ in range(random.integers(1, 4)):
        at, source = random.integers(len(content), size=2)
        choices = [*PIECES, *[content[source : source + 20]] * 5]
        content = (
            content[:at]
            + choices[random.integers(len(choices))]
            + content[at + random.integers(6) :]
        )
    return content
