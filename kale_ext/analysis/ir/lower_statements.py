"""Lowers Python statements to operations."""

import ast
from typing import Any

from kale_ext.analysis.ir import ops
from kale_ext.analysis.ir.lower_expressions import ExpressionLowering
from kale_ext.analysis.ir.ops import NOTHING, Block, Op
from kale_ext.analysis.ir.parse import parse

_CATCH_NAME_ERROR = {"NameError", "Exception", "BaseException"}


def _used_as(use: ops.CallUse, op: Op) -> Op:
    """`op`, with its use noted if it is a call."""
    call = op.value if isinstance(op, ops.Await) else op
    if isinstance(call, ops.Call):
        call.use = use
    return op


class StatementLowering(ExpressionLowering):
    """Lowers the statements of one cell, and the expressions in them."""

    def snippet(self, source: str, line: int, optional: bool = False) -> Op | None:
        try:
            tree = parse(source).tree
        except SyntaxError:
            return None
        before = self.optional
        self.optional = before or optional
        lowered = self.block(ast.increment_lineno(tree, line - 1).body)
        self.optional = before
        return ops.Then(lowered)

    def _annotation(self, node: ast.AST | None) -> Op:
        # Under `from __future__ import annotations`, or in a function, it is never evaluated.
        before = self.optional
        self.optional = True
        lowered = self.lower(node)
        self.optional = before
        return lowered

    def _on_Expr(self, node: ast.Expr) -> Op:
        return _used_as("statement", self.lower(node.value))

    def _on_Pass(self, node: ast.Pass | ast.Break | ast.Continue) -> Op:
        return NOTHING

    _on_Break = _on_Continue = _on_Pass

    def _on_Assign(self, node: ast.Assign) -> Op:
        value = self.lower(node.value)
        return ops.Bind(self.block(node.targets), value)

    def _on_AnnAssign(self, node: ast.AnnAssign) -> Op:
        annotation = self._annotation(node.annotation)
        if node.value is None:
            if self.scopes.current.kind == "function":
                self.lower(node.target)
            return annotation
        value = self.lower(node.value)
        return ops.Then((annotation, ops.Bind((self.lower(node.target),), value)))

    def _on_AugAssign(self, node: ast.AugAssign) -> Op:
        target = node.target
        old = self.scopes.load(target.id, node.lineno) if isinstance(target, ast.Name) else self.lower(target)
        value = self.lower(node.value)
        return ops.Update(self.lower(target), old, value)

    def _on_Delete(self, node: ast.Delete) -> Op:
        lowered: list[Op] = []
        targets = list(node.targets)
        for target in targets:
            if isinstance(target, ast.Tuple | ast.List):
                targets += target.elts
                continue
            if isinstance(target, ast.Name):
                lowered.append(self.scopes.load(target.id, node.lineno))
            lowered.append(ops.Delete(self.lower(target)))
        return ops.Then(tuple(lowered))

    def _on_Return(self, node: ast.Return) -> Op:
        return ops.Return(self.lower(node.value))

    def _on_Assert(self, node: ast.Assert) -> Op:
        return ops.Then((self.lower(node.test), ops.Branch(((self.lower(node.msg),), ()))))

    def _on_Raise(self, node: ast.Raise) -> Op:
        return ops.Combine("test", self.block((node.exc, node.cause)))

    def _on_Global(self, node: ast.Global) -> Op:
        self.scopes.current.globals.update(node.names)
        return NOTHING

    def _on_Nonlocal(self, node: ast.Nonlocal) -> Op:
        self.scopes.current.nonlocals.update(node.names)
        return NOTHING

    def _on_Import(self, node: ast.Import) -> Op:
        lowered = []
        for alias in node.names:
            path = alias.name if alias.asname else alias.name.partition(".")[0]
            lowered.append(self._bind(alias.asname or path, node, ops.Import(alias.name, path, node.lineno)))
        return ops.Then(tuple(lowered))

    def _on_ImportFrom(self, node: ast.ImportFrom) -> Op:
        module = "." * node.level + (node.module or "")
        if node.names[0].name == "*":
            return ops.Import(module, module, node.lineno, star=True)
        imports = [
            (a.asname or a.name, ops.Import(module, f"{module}.{a.name}", node.lineno)) for a in node.names
        ]
        return ops.Then(tuple(self._bind(name, node, value) for name, value in imports))

    def _bind(self, name: str, node: ast.stmt | ast.pattern | ast.ExceptHandler, value: Op) -> Op:
        return ops.Bind((self.scopes.store(name, node.lineno),), value)

    def _on_If(self, node: ast.If) -> Op:
        return ops.Then((self.lower(node.test), ops.Branch((self.block(node.body), self.block(node.orelse)))))

    def _on_For(self, node: ast.For | ast.AsyncFor) -> Op:
        source = self.lower(node.iter)
        body = (ops.Bind((self.lower(node.target),), ops.Item(source)), *self.block(node.body))
        return ops.Then((source, ops.Loop(body), ops.Branch((self.block(node.orelse), ()))))

    _on_AsyncFor = _on_For

    def _on_While(self, node: ast.While) -> Op:
        test = self.lower(node.test)
        loop = ops.Loop((*self.block(node.body), test))
        return ops.Then((test, loop, ops.Branch((self.block(node.orelse), ()))))

    def _on_With(self, node: ast.With | ast.AsyncWith) -> Op:
        entered: list[Op] = []
        swallows = False
        for item in node.items:
            match item.context_expr:
                case ast.Call(ast.Name("suppress" | "raises") | ast.Attribute(attr="suppress" | "raises")):
                    swallows = True
            context = _used_as("context", self.lower(item.context_expr))
            entered.append(
                ops.Bind((self.lower(item.optional_vars),), context) if item.optional_vars else context
            )
        body = self.block(node.body)
        for target in (item.optional_vars for item in node.items):
            if isinstance(target, ast.Name):
                context = self.scopes.load(target.id, node.lineno, optional=True)
                body += (ops.Call(ops.Attribute(context, "__exit__"), (), (), node.lineno),)
        inside = ops.Try(body, ((),), (), catches_names=True) if swallows else ops.Then(body, guarded=True)
        return ops.Then((*entered, inside))

    _on_AsyncWith = _on_With

    def _on_Try(self, node: ast.Try | ast.TryStar) -> Op:
        body = self.block(node.body)
        handlers = tuple(self._handler(handler) for handler in node.handlers)
        catches = any(
            handler.type is None
            or any(getattr(n, "id", "") in _CATCH_NAME_ERROR for n in ast.walk(handler.type))
            for handler in node.handlers
        )
        return ops.Then(
            (ops.Try(body, handlers, self.block(node.orelse), catches), *self.block(node.finalbody))
        )

    _on_TryStar = _on_Try

    def _handler(self, node: ast.ExceptHandler) -> Block:
        caught = self.lower(node.type)
        if not node.name:
            return (caught, *self.block(node.body))
        bind = self._bind(node.name, node, ops.Combine("other", (caught,)))
        return (bind, *self.block(node.body), ops.Delete(self.scopes.store(node.name, node.lineno)))

    def _on_Match(self, node: ast.Match) -> Op:
        subject = self.lower(node.subject)
        arms: list[Block] = []
        for case in node.cases:
            matched = self._pattern(case.pattern, ops.Either((subject, ops.Item(subject))))
            arms.append((*matched, self.lower(case.guard), *self.block(case.body)))
        last = node.cases[-1]
        if last.guard or not isinstance(last.pattern, ast.MatchAs) or last.pattern.pattern:
            arms.append(())
        return ops.Then((subject, ops.Branch(tuple(arms))))

    def _pattern(self, node: ast.pattern, subject: Op) -> list[Op]:
        lowered: list[Op] = []
        for child in ast.iter_child_nodes(node):
            if isinstance(child, ast.pattern):
                lowered += self._pattern(child, subject)
            else:
                lowered.append(self.lower(child))
        if name := getattr(node, "name", None) or getattr(node, "rest", None):
            lowered.append(self._bind(name, node, subject))
        return lowered

    def _on_FunctionDef(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> Op:
        signature = node.args
        parameters = (
            *signature.posonlyargs,
            *signature.args,
            signature.vararg,
            *signature.kwonlyargs,
            signature.kwarg,
        )
        annotations = [parameter.annotation for parameter in parameters if parameter]
        evaluated = [
            self._annotation(annotation) for annotation in (*annotations, node.returns) if annotation
        ]
        function = self.function(node.name, signature, lambda: self._body(node))
        function.is_async = isinstance(node, ast.AsyncFunctionDef)
        return ops.Then((*evaluated, self._decorated(node, function)))

    _on_AsyncFunctionDef = _on_FunctionDef

    def _on_ClassDef(self, node: ast.ClassDef) -> Op:
        before = self.optional
        self.optional = before or bool(getattr(node, "type_params", ()))
        bases = self.block(node.bases)
        keywords = self.block(keyword.value for keyword in node.keywords)
        self.optional = before
        with self.scopes.open("class"):
            body = self._body(node)
        return self._decorated(node, ops.Class(node.name, bases, keywords, body, node.lineno))

    def _body(self, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef) -> Block:
        self.scopes.current.bound.update(parameter.name for parameter in getattr(node, "type_params", ()))
        return self.block(node.body)

    def _decorated(self, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef, value: Op) -> Op:
        """Bind a definition's name to `value`, passed through the definition's decorators."""
        for decorator in reversed(node.decorator_list):
            value = ops.Call(
                _used_as("context", self.lower(decorator)), (value,), (), decorator.lineno, use="statement"
            )
        return self._bind(node.name, node, value)

    def _on_TypeAlias(self, node: Any) -> Op:
        value = self._annotation(node.value)
        return ops.Bind((self.lower(node.name),), ops.Pack((value,)))
