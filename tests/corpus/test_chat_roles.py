import json

from lc_ray.corpus.chat import MESSAGES, Chat
from lc_ray.corpus.formats import read_file


def test_a_usual_role_gets_the_spelling_that_templates_know(tmp_path):
    messages = [{"role": role, "content": "Hello."} for role in ("User", " ASSISTANT ", "Alice")]
    (tmp_path / "chat.jsonl").write_text(json.dumps({"messages": messages}))
    (block,) = read_file(str(tmp_path / "chat.jsonl"), "utf-8")
    read = Chat.parse(block[MESSAGES][0].as_py()).messages
    assert [message["role"] for message in read] == ["user", "assistant", "Alice"]
