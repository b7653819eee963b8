"""Times and lengths of time as people type and read them, the same in every command."""

from dibs.cli.times.lengths import for_manifest as for_manifest
from dibs.cli.times.lengths import length as length
from dibs.cli.times.lengths import seconds as seconds
from dibs.cli.times.moments import parse as parse
from dibs.cli.times.moments import passed as passed
from dibs.cli.times.moments import start_of_window as start_of_window
from dibs.cli.times.showing import duration as duration
from dibs.cli.times.showing import localized as localized
from dibs.cli.times.showing import shown as shown
from dibs.cli.times.showing import typed as typed
