"""The `completion` command, which prints the script that a shell needs for Tab completion."""

from argparse import ArgumentParser, Namespace

from kale_ext.cli.commands.common import Outcome, set_handler
from kale_ext.cli.terminal import Console


def define_completion(parser: ArgumentParser) -> None:
    parser.add_argument("shell", choices=("bash", "zsh", "fish"), help="the shell that is to load the script")
    set_handler(parser, _completion)
    parser.epilog = 'To turn completion on, put this line in ~/.bashrc: eval "$(kale-ext completion bash)"'


def _completion(arguments: Namespace, console: Console) -> Outcome:
    from argcomplete.shell_integration import shellcode

    script = shellcode(["kale-ext"], shell=arguments.shell)
    if not arguments.json:
        print(script)  # As it is: the script has control characters, which a Terminal removes.
    return 0, {"script": script}
