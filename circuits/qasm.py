"""OpenQASM 3 text as a circuit."""

import openqasm3
import qiskit_qasm3_import
from openqasm3 import ast
from openqasm3.visitor import QASMVisitor
from qiskit import QuantumCircuit


def circuit_from_qasm3(text: str) -> QuantumCircuit:
    """Qiskit's importer binds the arguments of a file's own gate in alphabetical order.

    So they are first renamed, such that this is the order in which they were declared.
    """
    program = openqasm3.parse(text)
    for statement in program.statements:
        if isinstance(statement, ast.QuantumGateDefinition):
            names = [argument.name for argument in statement.arguments]
            _Renamer({name: f"argument {n:06}" for n, name in enumerate(names)}).visit(statement)
    return qiskit_qasm3_import.convert(program)


class _Renamer(QASMVisitor):
    def __init__(self, new_names: dict[str, str]) -> None:
        self.new_names = new_names

    def visit_Identifier(self, node: ast.Identifier) -> None:
        node.name = self.new_names.get(node.name, node.name)

    def visit_QuantumGateDefinition(self, node: ast.QuantumGateDefinition) -> None:
        for part in (*node.arguments, *node.body):
            self.visit(part)

    def visit_QuantumGate(self, node: ast.QuantumGate) -> None:
        """Not its name: an argument may be called x or p, as gates are."""
        for part in (*node.modifiers, *node.arguments):
            self.visit(part)
