"""A contract for import-linter: no package imports a file inside another one."""

from importlinter import Contract, ContractCheck, output

# These are exported as whole modules.
OF_MODULES = {"_core", "_legacy", "_text.schemes"}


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
    if len(imported) <= 2 or importer[1:2] == imported[1:2]:
        return False
    return imported[1] not in OF_MODULES and ".".join(imported[1:]) not in OF_MODULES
