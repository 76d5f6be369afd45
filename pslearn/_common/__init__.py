"""Small pieces that every layer shares. Importing them needs the standard library alone."""

from pslearn._common.blas import one_blas_thread
from pslearn._common.checks import check_choice, is_a
from pslearn._common.escaping import as_cell, as_json, safe
from pslearn._common.extras import require
from pslearn._common.memory import total_memory
from pslearn._common.messages import Message, message_of, param, wording
from pslearn._common.threads import thread_count, thread_map
from pslearn._common.warnings import warn
