"""A stand-in for the Bot API, with its documented limits and errors."""

import json
import select
import threading
import time

from .common import eventually, table
from .upstream import Upstream, reply

TOKEN = "7001234:AAH-t3stT0kenOfTheB0t_xxxxxxxxxxxxxxx"
OWNER, GROUP, STRANGER = 4242, -1001234567890, 666
BOT = {"id": 7001234, "is_bot": True, "first_name": "Warden", "username": "warden_bot"}


def failure(code, description, **parameters):
    extra = {"parameters": parameters} if parameters else {}
    return reply({"ok": False, "error_code": code, "description": description, **extra}, code)


def chat(ident):
    return {"id": ident, "type": "private", "first_name": "O"} if ident > 0 else {"id": ident, "type": "supergroup", "title": "G"}


def user(ident):
    return {"id": ident, "is_bot": False, "first_name": "U"}


class Telegram(Upstream):
    def __init__(self, tls_directory=None, prefix=""):
        super().__init__(tls_directory)
        self.prefix = prefix
        self.token, self.respond, self.lock = TOKEN, self._route, threading.RLock()
        self.messages, self.updates, self.toasts, self.planned = [], [], [], []
        self.last_update, self.conflicts, self.poller = 100, 0, None
        self.webhook, self.polls, self.retry_after = "", [], None

    def settings(self, **keys):
        return table("[approval.telegram]", **{"bot_token_secret": "bot", "chat_id": OWNER, "api_url": self.url, **keys})

    @property
    def open(self):
        return [message for message in self.messages if message.get("reply_markup")]

    def next_open(self, count=1):
        return eventually(lambda: len(self.open) >= count and self.open[-1])

    def button(self, message, label):
        return next(b["callback_data"] for b in message["reply_markup"]["inline_keyboard"][0] if b["text"] == label)

    def press(self, message, label=None, by=OWNER, data=None, in_chat=None):
        shown = {"message_id": message["message_id"], "date": 1, "chat": chat(in_chat or message["chat_id"]), "text": "x"}
        query = {"id": str(self.last_update), "from": user(by), "chat_instance": "1", "message": shown}
        self.add_update(callback_query={**query, "data": data or self.button(message, label)})

    def say(self, text, by=OWNER, in_chat=OWNER, **fields):
        self.add_update(message={"message_id": 9000, "date": int(time.time()), "chat": chat(in_chat), "from": user(by), "text": text, **fields})

    def wait_until_read(self):
        eventually(lambda: not self.updates)

    def add_update(self, **update):
        with self.lock:
            self.last_update += 1
            self.updates.append({"update_id": self.last_update, **update})

    def _route(self, request):
        token, _, method = request.target.removeprefix(f"{self.prefix}/bot").partition("/")
        if token != self.token:
            return failure(401, "Unauthorized")
        if self.planned and method.lower() == "sendmessage":
            return self.planned.pop(0)(request)
        handler = getattr(self, f"_{method.lower()}", None)
        outcome = handler(json.loads(request.body), request) if handler else failure(404, "Not Found")
        return outcome if isinstance(outcome, bytes) else reply({"ok": True, "result": outcome})

    def _check(self, body):
        buttons = [b for row in body.get("reply_markup", {}).get("inline_keyboard", []) for b in row]
        if body["chat_id"] not in (OWNER, GROUP):
            return failure(400, "Bad Request: chat not found")
        if len(body["text"].encode("utf-16-le")) > 2 * 4096:
            return failure(400, "Bad Request: message is too long")
        if any(len(button["callback_data"].encode()) > 64 for button in buttons):
            return failure(400, "Bad Request: BUTTON_DATA_INVALID")

    def _as_sent(self, message):
        sent = {"message_id": message["message_id"], "from": BOT, "date": int(time.time()), "chat": chat(message["chat_id"]),
                "text": message["text"], "link_preview_options": message["link_preview_options"], "has_protected_content": True}
        return {**sent, "reply_markup": message["reply_markup"]} if message.get("reply_markup") else sent

    def _sendmessage(self, body, _):
        with self.lock:
            if problem := self._check(body):
                return problem
            self.messages.append({**body, "message_id": len(self.messages) + 1})
            return self._as_sent(self.messages[-1])

    def _editmessagetext(self, body, _):
        message = self.messages[body["message_id"] - 1]
        if problem := self._check(body):
            return problem
        message.update(text=body["text"], reply_markup=body.get("reply_markup"))
        return self._as_sent(message)

    def _answercallbackquery(self, body, _):
        self.toasts.append(body.get("text"))
        return True

    def _getwebhookinfo(self, *_):
        return {"url": self.webhook, "has_custom_certificate": False, "pending_update_count": 0}

    def _getupdates(self, body, request):
        self.polls.append(time.monotonic())
        if self.webhook:
            return failure(409, "Conflict: can't use getUpdates method while webhook is active; use deleteWebhook to delete the webhook first")
        if self.retry_after:
            return failure(429, f"Too Many Requests: retry after {self.retry_after}", retry_after=self.retry_after)

        def has_hung_up(poll):
            return poll.connection.fileno() < 0 or select.select([poll.connection], [], [], 0)[0]

        with self.lock:
            self.conflicts += bool(self.poller and not has_hung_up(self.poller))
            self.poller = request
            self.updates = [update for update in self.updates if update["update_id"] >= body.get("offset", 0)]
        deadline = time.monotonic() + body.get("timeout", 0)
        while True:
            with self.lock:
                if self.poller is not request:
                    return failure(409, "Conflict: terminated by other getUpdates request; make sure that only one bot instance is running")
                if self.updates or time.monotonic() > deadline or has_hung_up(request):
                    self.poller = None
                    return self.updates[:100]
            time.sleep(0.01)
