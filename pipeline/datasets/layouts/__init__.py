"""One reader for each layout. `detection` chooses among them.

A reader's `matches_signature(inventory, root)` says whether `root` has its layout, and its
`read_manifest(inventory, root)` returns the records, with their labels as the files spell them.
"""
