"""An edit writes in the file's own encoding, or refuses."""

import pytest

from agent.tool import Scope, ToolError

CODE = "".join(f"def part_{number}(x):\n    return x + {number}\n" for number in range(30))


@pytest.mark.parametrize(
    ("codec", "comment", "new"),
    [
        ("shift_jis", "# 設定", "完了"),
        ("euc_jp", "# 設定ファイルを読み込む", "完了"),
        ("gbk", "# 读取配置文件", "完成"),
        ("big5", "# 讀取設定檔案", "完成"),
        ("euc_kr", "# 설정 파일", "완료"),
        ("cp1251", "# Настройки", "готово"),
        ("cp1250", "# Příliš žluťoučký kůň", "hotově"),
        ("cp1252", "# © 2020 José", "señor"),
    ],
)
async def test_a_legacy_file_is_read_searched_and_edited_as_it_is(kit, codec, comment, new):
    path = kit.file("f.py", f"{CODE}{comment}\ny = 1\n".encode(codec))
    page = await kit("read", path="f.py")
    assert page.lines[-2] == comment
    assert "guessed" in page.guess
    assert comment in (await kit("grep", pattern="#")).body
    kit.file("g/h.py", comment)
    assert (await kit("grep", pattern=comment[2:])).body == f"f.py\n61:{comment}\ng/h.py\n1:{comment}"
    assert (await kit("grep", pattern=f"{comment}|^y", path="f.py")).body == f"f.py\n61:{comment}\n62:y = 1"
    assert (await kit("grep", pattern=f"{comment}|^y", files_only=True)).body == "f.py\ng/h.py"
    assert "guessed" in (await kit.edit("f.py", "y = 1", f"y = '{new}'")).head
    assert path.read_bytes() == f"{CODE}{comment}\ny = '{new}'\n".encode(codec)
    await kit("write", path="f.py", content=f"{comment} {new}\n")
    assert path.read_bytes() == f"{comment} {new}\n".encode(codec)


@pytest.mark.parametrize(
    ("before", "codec"),
    [
        (b"# -*- coding: latin-1 -*-\nx\n", "latin-1"),
        (b'<?xml version="1.0" encoding="ISO-8859-15"?>\n<a>x</a>\n', "iso8859-15"),
        (b"# open(name, encoding=something)\nx\n", "utf-8"),
        (b"# coding: utf-8\nx\n", "utf-8"),
        (b"log \xc3\xa9 \xff\nx\n", "utf-8"),
    ],
)
async def test_new_text_follows_a_declaration_and_is_otherwise_utf8(kit, before, codec):
    path = kit.file("f.txt", before + b"end\n")
    await kit.edit("f.txt", "end", "é")
    assert path.read_bytes() == before + "é\n".encode(codec)


@pytest.mark.parametrize(
    ("codec", "comment", "new", "says"),
    [
        ("shift_jis", "設定", "😀", "has no"),
        ("euc_jp", "設定", "完了", "could be"),
        ("gbk", "模式的", "完成", "could be"),
    ],
)
async def test_text_that_cannot_be_written_for_sure_is_refused(kit, codec, comment, new, says):
    path = kit.file("f.py", before := f"# {comment}\nx = 1\n".encode(codec))
    with pytest.raises(ToolError, match=says):
        await kit.edit("f.py", "1", new)
    assert path.read_bytes() == before
    await kit.edit("f.py", "1", "2")
    assert path.read_bytes() == before.replace(b"= 1", b"= 2")


async def test_a_search_for_an_accent_counts_every_match_and_leaves_out_hidden_files(kit):
    for name in ("a.txt", "secret.txt"):
        kit.file(name, "Le café est fermé à côté.\n".encode("cp1252") * 20_000)
    kit.scope = Scope(hidden=lambda path: path.name == "secret.txt")
    found = await kit("grep", pattern="café")
    assert found.summary == "20,000 matching lines in 1 file"
    assert found.body.endswith("200:Le café est fermé à côté.")


async def test_a_sign_with_two_spellings_keeps_its_own(kit):
    before = "# 担当者の名前は".encode("cp932") + b"\xfb\xfc" + "橋です\nx = 1\n".encode("cp932")
    assert before.decode("cp932").encode("cp932") != before
    path = kit.file("f.py", before)
    await kit.edit("f.py", "x = 1", "x = '完了'")
    assert path.read_bytes() == before.replace(b"x = 1", "x = '完了'".encode("cp932"))


async def test_seven_bit_japanese_is_not_mixed_with_utf8(kit):
    path = kit.file("mail.txt", "# 設定\nx = 1\n".encode("iso2022_jp"))
    await kit.edit("mail.txt", "x = 1", "x = 完了")
    assert path.read_bytes().decode("iso2022_jp") == "# 設定\nx = 完了\n"
