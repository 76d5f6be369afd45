"""A contract for import-linter: no package imports a file inside another one."""

from importlinter import Contract, ContractCheck, output


class EnteredThroughInit(Contract):
    def check(self, graph, verbose):
        found = [
            f"{importer} imports {imported}"
            for importer in sorted(graph.modules)
            for imported in sorted(graph.find_modules_directly_imported_by(importer))
            if reaches_inside(importer.split("."), imported.split("."))
        ]
        return ContractCheck(kept=not found, metadata={"found": found})

    def render_broken_contract(self, check):
        for line in check.metadata["found"]:
            output.print_error(line)


def reaches_inside(importer, imported):
    # The compiled modules are what _core exports.
    return len(imported) > 2 and imported[1] != "_core" and importer[1:2] != imported[1:2]
