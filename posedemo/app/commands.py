from posedemo.app.inbox import Inbox
from posedemo.remote import Change, Next

__all__ = ["Change", "Inbox", "Next"]
