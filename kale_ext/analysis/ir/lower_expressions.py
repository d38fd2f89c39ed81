"""Lowers Python expressions to operations."""

import ast
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any, ClassVar, Literal

from kale_ext.analysis.ir import ops
from kale_ext.analysis.ir.deep_code import OPAQUE, OPAQUE_SUBJECT
from kale_ext.analysis.ir.lower_magics import lower_magic
from kale_ext.analysis.ir.ops import NOTHING, Block, Op
from kale_ext.analysis.ir.scopes import Scopes

_TEXT_OPERATORS: dict[type, Literal["+", "/", "%"]] = {ast.Add: "+", ast.Div: "/", ast.Mod: "%"}
_SPECIAL_FUNCTIONS = frozenset({"eval", "exec", "locals", "vars", "dir", OPAQUE})


class ExpressionLowering:
    """Lowers expressions, with a method `_on_X` for each kind of node X. A subclass adds the statements."""

    _methods: ClassVar[dict[type, Callable[[Any, Any], Op]]]

    def __init_subclass__(cls) -> None:
        kinds = {name: kind for name, kind in vars(ast).items() if isinstance(kind, type)}
        known = {
            kind: getattr(cls, f"_on_{name}") for name, kind in kinds.items() if hasattr(cls, f"_on_{name}")
        }
        cls._methods = defaultdict(lambda: cls._on_unknown, {type(None): lambda self, node: NOTHING, **known})

    def __init__(self) -> None:
        self.scopes = Scopes()
        self.optional = False
        """Whether the names now being read may be unbound without an error."""

    def lower(self, node: ast.AST | None) -> Op:
        return self._methods[type(node)](self, node)

    def block(self, nodes: Iterable[ast.AST | None]) -> Block:
        lowered = []
        for node in nodes:
            lowered.append(self._methods[type(node)](self, node))
        return tuple(lowered)

    def snippet(self, source: str, line: int, optional: bool = False) -> Op | None:
        """Lower Python that stands inside a string, from `line` on. Returns None if it is not Python."""
        raise NotImplementedError

    def _on_unknown(self, node: ast.AST) -> Op:
        # Syntax of a later Python still has its names read.
        return ops.Combine("other", self.block(ast.iter_child_nodes(node)))

    def _on_Name(self, node: ast.Name) -> Op:
        if isinstance(node.ctx, ast.Load):
            return self.scopes.load(node.id, node.lineno, self.optional)
        return self.scopes.store(node.id, node.lineno)

    def _on_Constant(self, node: ast.Constant) -> Op:
        return ops.Constant(node.value)

    def _on_Attribute(self, node: ast.Attribute) -> Op:
        return ops.Attribute(self.lower(node.value), node.attr)

    def _on_Subscript(self, node: ast.Subscript) -> Op:
        return ops.Item(self.lower(node.value), self.lower(node.slice))

    def _on_Slice(self, node: ast.Slice) -> Op:
        return ops.Combine("test", self.block((node.lower, node.upper, node.step)))

    def _on_Starred(self, node: ast.Starred) -> Op:
        inner = self.lower(node.value)
        return ops.Item(inner if isinstance(node.ctx, ast.Load) else ops.Pack((inner,)))

    def _on_List(self, node: ast.List | ast.Tuple | ast.Set) -> Op:
        return ops.Pack(self.block(node.elts))

    _on_Tuple = _on_Set = _on_List

    def _on_Dict(self, node: ast.Dict) -> Op:
        items: list[Op] = []
        for key, value in zip(node.keys, node.values, strict=True):
            if key:
                items += self.block((key, value))
            else:  # `**value`
                items.append(ops.Item(self.lower(value)))
        return ops.Pack(tuple(items))

    def _on_BinOp(self, node: ast.BinOp) -> Op:
        # A long `a + b + c` nests to the left, deeper than recursion allows.
        operands = [node.right]
        left = node.left
        while isinstance(left, ast.BinOp) and type(left.op) is type(node.op):
            operands.append(left.right)
            left = left.left
        return ops.Combine(
            _TEXT_OPERATORS.get(type(node.op), "other"), self.block([left, *reversed(operands)])
        )

    def _on_UnaryOp(self, node: ast.UnaryOp) -> Op:
        if isinstance(node.operand, ast.Constant):
            return ops.Constant(0)
        return ops.Combine("test", (self.lower(node.operand),))

    def _on_Compare(self, node: ast.Compare) -> Op:
        return ops.Combine("test", self.block((node.left, *node.comparators)))

    def _on_JoinedStr(self, node: ast.JoinedStr) -> Op:
        return ops.Combine("+", (ops.Constant(""), *self.block(node.values)))

    def _on_FormattedValue(self, node: ast.FormattedValue) -> Op:
        if node.format_spec is None and node.conversion == -1:
            return self.lower(node.value)
        return ops.Combine("test", self.block((node.value, node.format_spec)))

    def _on_BoolOp(self, node: ast.BoolOp) -> Op:
        return ops.Either((self.lower(node.values[0]), ops.Branch((self.block(node.values[1:]), ()))))

    def _on_IfExp(self, node: ast.IfExp) -> Op:
        return ops.Then(
            (self.lower(node.test), ops.Branch(((self.lower(node.body),), (self.lower(node.orelse),))))
        )

    def _on_NamedExpr(self, node: ast.NamedExpr) -> Op:
        value = self.lower(node.value)
        return ops.Bind((self.scopes.store(node.target.id, node.lineno, leaves_comprehension=True),), value)

    def _on_Await(self, node: ast.Await) -> Op:
        value = self.lower(node.value)
        if isinstance(value, ops.Call):
            value.awaited = True
        return ops.Await(value)

    def _on_Yield(self, node: ast.Yield | ast.YieldFrom) -> Op:
        self.scopes.current.is_generator = True
        value = self.lower(node.value)
        return ops.Return(value if isinstance(node, ast.Yield) else ops.Item(value))

    _on_YieldFrom = _on_Yield

    def _on_Call(self, node: ast.Call) -> Op:
        callee = node.func
        on_a_result = isinstance(callee, ast.Attribute) and isinstance(callee.value, ast.Call)
        by_name = isinstance(callee, ast.Name) and callee.id in _SPECIAL_FUNCTIONS
        special = self._special_call(node) if on_a_result or by_name else None
        if special:
            return special
        function = self.lower(callee)
        arguments = self.block(node.args)
        starred = ast.Starred in map(type, node.args)
        if not node.keywords:
            return ops.Call(function, arguments, (), node.lineno, starred)
        keywords = tuple([(k.arg, self.lower(k.value)) for k in node.keywords if k.arg])
        spread = tuple([ops.Item(self.lower(k.value)) for k in node.keywords if not k.arg])
        return ops.Call(function, arguments + spread, keywords, node.lineno, starred or bool(spread))

    def _special_call(self, node: ast.Call) -> Op | None:
        """Lower opaque code, a magic, `eval` or `exec` of a literal, or `locals()` in a function."""
        match node:
            case ast.Call(ast.Name(name), pieces) if name == OPAQUE:
                return ops.Either((ops.Effect("opaque", OPAQUE_SUBJECT, node.lineno), *self.block(pieces)))
            case ast.Call(ast.Attribute(ast.Call(ast.Name("get_ipython")), method), arguments):
                texts = [
                    a.value for a in arguments if isinstance(a, ast.Constant) and isinstance(a.value, str)
                ]
                if len(texts) == len(arguments):
                    return lower_magic(self, method, texts, node.lineno)
            case ast.Call(ast.Name("eval" | "exec" as builtin), [ast.Constant(str(source))], []):
                visible = builtin == "eval" or self.scopes.at_top
                code = self.snippet(source.strip(), node.lineno, optional=True) if visible else None
                if code:
                    return ops.Then((self.lower(node.func), code))
            case ast.Call(ast.Name("locals" | "vars" | "dir"), []) if self.scopes.current.kind == "function":
                return ops.Pack(())
        return None

    def _on_Lambda(self, node: ast.Lambda) -> Op:
        return self.function("<lambda>", node.args, lambda: (ops.Return(self.lower(node.body)),))

    def function(self, name: str, arguments: ast.arguments | None, body: Callable[[], Block]) -> ops.Function:
        """Lower a function. `body` lowers its statements, and is called inside the function's scope."""
        parameters: list[str] = []
        defaults: list[tuple[str, Op]] = []
        if arguments:
            positional = [*arguments.posonlyargs, *arguments.args]
            with_default = positional[len(positional) - len(arguments.defaults) :]
            pairs = [
                *zip(with_default, arguments.defaults, strict=True),
                *zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True),
            ]
            defaults = [(parameter.arg, self.lower(default)) for parameter, default in pairs if default]
            parameters = [parameter.arg for parameter in (*positional, *arguments.kwonlyargs)]
            parameters += [f"*{rest.arg}" for rest in (arguments.vararg, arguments.kwarg) if rest]
        with self.scopes.open("function") as scope:
            scope.bound.update(parameter.lstrip("*") for parameter in parameters)
            lowered = body()
        return ops.Function(
            name,
            tuple(parameters),
            tuple(defaults),
            lowered,
            scope.loads,
            frozenset(scope.writes),
            scope.is_generator,
            scope.keeps_state,
        )

    def _on_ListComp(self, node: ast.ListComp | ast.SetComp | ast.DictComp) -> Op:
        elements = [node.key, node.value] if isinstance(node, ast.DictComp) else [node.elt]
        first = self.lower(node.generators[0].iter)
        with self.scopes.open("comprehension"):
            return ops.Comprehension(self._loops(first, node.generators, elements))

    _on_SetComp = _on_DictComp = _on_ListComp

    def _on_GeneratorExp(self, node: ast.GeneratorExp) -> Op:
        first = self.lower(node.generators[0].iter)
        with self.scopes.open("comprehension") as scope:
            body = self._loops(ops.Name(".0", node.lineno, local=True), node.generators, [node.elt])
        lazy = ops.Function("<genexpr>", (".0",), (), body, scope.loads, frozenset(scope.writes), True)
        return ops.Call(lazy, (first,), (), node.lineno)

    def _loops(self, first: Op, generators: list[ast.comprehension], elements: list[ast.expr]) -> Block:
        """Lower a comprehension's `for` and `if` clauses.

        `first` is its outermost iterable, already lowered.
        """
        body: list[Op] = []
        for generator in generators:
            source = self.lower(generator.iter) if body else first
            body += [ops.Bind((self.lower(generator.target),), ops.Item(source)), *self.block(generator.ifs)]
        return (ops.Loop((*body, ops.Return(ops.Either(self.block(elements))))),)
