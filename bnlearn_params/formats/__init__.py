"""Reading and writing network files. `io` chooses the format by the file's extension.

A reader parses one format and tells a `NetworkBuilder` of the nodes and families that it finds.
The builder makes the checks that all formats need, and gives a `Structure` or a `Network`. A
writer takes the network as `node_texts` lays it out, and yields the lines of the file::

    file ─ scanner or xml_tree ─▶ reader ─▶ NetworkBuilder ─▶ Structure, Network
    Network ─ node_texts ─▶ writer ─▶ lines, then the closing notes
    file, Network ─ changes ─▶ the format's `edit` ─ Editor ─▶ the file with new tables

The formats are `bif`, `xmlbif`, `hugin`, `netica` and `genie`, and for reading only `dsc`, `uai`
and `edge_list`. Our own model file, `model_json`, holds more than a network and has its own way in.
`rewriting` describes how tables are written into a file that exists.

A *family* is a node, the *child*, with its parents. A *row* of a table is the child's distribution
for one configuration of the parents. Our tables are in C order over (parents..., child): the
child's state changes fastest, and the first parent's slowest. Each format's module says how its
own order compares.

Files may come from anywhere, so `limits` refuses one that would exhaust memory. The regular
expressions use possessive quantifiers (``*+``, ``++``), which never give back what they have
matched, to keep a failed match from backtracking.
"""
