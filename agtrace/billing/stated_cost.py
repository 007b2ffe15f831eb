"""This module carries the cost that a reply stated over to a changed request.

The reply does not say why it differs from the list. In every real bill at hand the cause is a fee for
searching, which stays as it is. A gateway's markup or discount would grow with the tokens instead.
"""

import re
from dataclasses import replace

from agtrace.billing.bill import Bill, bill_with_usage
from agtrace.billing.prices import Prices
from agtrace.providers.call import Call

_HIGHEST_USUAL_MARKUP = 2
_SEARCHING_MODEL = re.compile(r"sonar|search|:online")


def with_stated_cost(new: Bill, call: Call, old: Bill, recorded: Call, prices: Prices) -> Bill:
    """Return the new call's bill, moved from its list price as the recorded call's stated cost was."""
    listed = bill_with_usage(recorded, old.usage, "live", prices)
    if old.stated_cost is None or not listed.cost or new.cost is None:
        return new
    factor = old.stated_cost / listed.cost
    unlisted_fee = old.stated_cost - listed.cost  # negative if the list's own fee is too high
    with_fee = new.cost + max(unlisted_fee, -new.fees)
    if unlisted_fee >= -listed.fees and (listed.fees or _may_pay_fees(recorded)):
        gaps = tuple(gap for gap in new.gaps if gap not in listed.gaps)
        return replace(new, stated_cost=with_fee, gaps=gaps)
    if factor > _HIGHEST_USUAL_MARKUP:  # it could be either, and a budget must hold for both
        return replace(new, stated_cost=max(with_fee, new.cost * factor))
    if factor < 1 and call.model != recorded.model:  # a discount on one model says nothing of another
        return new
    return replace(new, stated_cost=new.cost * factor)


def _may_pay_fees(call: Call) -> bool:
    uses_tools = call.reply.charges.tool_uses or call.prompt.builtin_tools or call.request.get("plugins")
    return bool(uses_tools or _SEARCHING_MODEL.search(call.model))
