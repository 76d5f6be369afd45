"""The page in Chromium. Set PSLEARN_SCREENSHOTS to a folder to see what each test ended on."""

import os
import resource
import shutil

import pytest
from labelling_page import Served

from pslearn import SequenceTagger
from pslearn.io import read_sequences

for module in ("starlette", "uvicorn", "filelock"):
    pytest.importorskip(module)
playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("no chromium on the PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser, request):
    """A tab that fails the test on a script error, a dialog or a request to another site."""
    context = browser.new_context(viewport={"width": 900, "height": 620})
    page, faults = context.new_page(), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: faults.append(dialog.message))
    page.on("request", lambda r: r.url.startswith("http://127.0.0.1:") or faults.append(r.url))
    yield page
    if folder := os.environ.get("PSLEARN_SCREENSHOTS"):
        page.screenshot(path=os.path.join(folder, f"{request.node.name}.png"))
    context.close()
    assert not faults


def serve(folder, text, *flags, **options):
    (folder / "texts.txt").write_text(text, "utf-8")
    return Served(folder, *(flags or ["--labels", "PER,LOC"]), **options)


def visit(page, served):
    page.goto(served.address)
    expect(page.locator(".word.marked").first).to_be_visible()


def press(page, keys, answers):
    """Press the keys, and wait until the page counts this many answers."""
    for key in keys.split():
        page.keyboard.press(key)
    expect(page.locator("#progress")).to_contain_text(f"{answers} answer")


def marked(page):
    return "".join(page.locator(".marked").all_text_contents())


def labels_in(folder):
    return read_sequences(folder / "answers.jsonl")[1]


def test_the_keyboard_alone_accepts_corrects_denies_skips_and_undoes(page, tmp_path):
    X, y = [["Ada", "Stone"], ["left"]], [["B-PER", "I-PER"], ["O"]]
    SequenceTagger().fit(X, y).save(tmp_path / "start.psl")
    with serve(tmp_path, "Ada Stone", "--labels", "LOC", "--start-from", "start.psl") as served:
        visit(page, served)
        expect(page.locator(".word.guess")).to_have_text(["Ada", "Stone"])
        for keys, labels in [
            ("Enter", ["B-PER", "I-PER"]),
            ("Escape 1", ["B-LOC", "I-LOC"]),
            ("Escape 0", ["O", "O"]),
            ("Escape n", [{"O", "B-LOC", "I-LOC"}] * 2),
            ("s", [None, None]),
            ("Escape Shift+ArrowLeft 1", ["B-LOC", {"O", "B-LOC", "B-PER", "I-PER"}]),
            ("Escape Shift+ArrowLeft ?", [None, None]),
            ("Escape Space", ["B-PER", "I-PER"]),
            ("Tab Enter", ["B-PER", "I-PER"]),
        ]:
            press(page, keys, 1)
            assert labels_in(tmp_path) == [labels]
            press(page, "u", 0)
        assert labels_in(tmp_path) == [[None, None]]


def drag(page, first, last):
    start, end = (page.locator(".word").nth(i).bounding_box() for i in (first, last))
    page.mouse.move(start["x"] + 3, start["y"] + 9)
    page.mouse.down()
    page.mouse.move(end["x"] + end["width"] / 2, end["y"] + 9, steps=3)
    page.mouse.up()


def test_each_error_takes_one_key_or_one_drag(page, tmp_path):
    words = ["Ada", "Stone", "Met", "bo", "in", "Rome"]
    y = [["B-PER", "O", "B-PER", "O", "O", "B-PER"], ["B-PER", "I-PER", "O"]]
    SequenceTagger().fit([words, ["Al", "Li", "in"]] * 9, y * 9).save(tmp_path / "start.psl")
    with serve(tmp_path, " ".join(words), "--labels", "LOC", "--start-from", "start.psl") as served:
        visit(page, served)
        drag(page, 0, 1)
        expect(page.locator(".word.guess")).to_have_text(["Ada", "Stone", "Met", "Rome"])
        for answers, (word, key) in enumerate([(2, "0"), (3, "2"), (5, "1")], 1):
            page.locator(".word").nth(word).hover()
            press(page, key, answers)
        press(page, "Enter", 4)
    assert labels_in(tmp_path) == [["B-PER", "I-PER", "O", "B-PER", "O", "B-LOC"]]


@pytest.mark.parametrize(("first", "last", "share"), [(1, 2, 0.75), (3, 2, 0.1)])
def test_a_drag_has_the_word_that_it_began_on(page, tmp_path, first, last, share):
    words = ["ask", "W", "Stone", "I", "now"]
    with serve(tmp_path, " ".join(words), "--labels", "PER", "--format", "text") as served:
        visit(page, served)
        start, end = (page.locator(".word").nth(k).bounding_box() for k in (first, last))
        page.mouse.move(start["x"] + share * start["width"], start["y"] + 9)
        page.mouse.down()
        page.mouse.move(end["x"] + end["width"] / 2, end["y"] + 9, steps=3)
        page.mouse.up()
        marked = words[min(first, last) : max(first, last) + 1]
        expect(page.locator(".word.guess")).to_have_text(marked)


def test_markup_and_emoji_stay_text_and_a_selection_marks_whole_tokens(page, tmp_path):
    text = "👩‍👩‍👧 🇵🇪 <img src=x onerror=alert(1)> </script> &amp; New York is <b>big</b>"
    label = "<i onclick=alert(2)>"
    with serve(tmp_path, text, "--labels", label, "--format", "text") as served:
        visit(page, served)
        new, after = (page.get_by_text(w, exact=True).first.bounding_box() for w in ("New", "is"))
        page.mouse.move(new["x"] + new["width"] / 3, new["y"] + 9)
        page.mouse.down()
        page.mouse.move(after["x"] + 1, after["y"] + 9, steps=3)
        page.mouse.up()
        expect(page.locator(".word.guess")).to_have_text(["New", "York"])
        page.get_by_role("button", name=label).click()
        press(page, "", 1)
        page.locator(".word").nth(1).click()
        press(page, "0", 2)
        assert page.locator("#sentence").text_content() == text
        assert page.locator("img, b, i").count() == 0
    (words,), (labels,) = read_sequences(tmp_path / "answers.jsonl")
    given = {word: tag for word, tag in zip(words, labels, strict=True) if isinstance(tag, str)}
    assert given == {"🇵🇪": "O", "New": f"B-{label}", "York": f"I-{label}"}


def test_right_to_left_text_reads_and_moves_from_the_right(page, tmp_path):
    with serve(tmp_path, "سافرت ليلى حسن إلى Paris في 2024.") as served:
        visit(page, served)
        first, second = (page.locator(".word").nth(i).bounding_box()["x"] for i in (0, 1))
        assert first > second
        press(page, "ArrowRight " * 8 + "ArrowLeft Shift+ArrowLeft", 0)
        assert marked(page) == "ليلى حسن"
        press(page, "1", 1)
    assert labels_in(tmp_path)[0][:3] == [None, "B-PER", "I-PER"]


def test_two_tabs_follow_each_other_and_a_kill_loses_nothing(page, tmp_path):
    with serve(tmp_path, "Ada left Rome for Lima today.") as served:
        other = page.context.new_page()
        visit(page, served)
        visit(other, served)
        other.route("**/state?*", lambda route: route.abort())  # so that it lags for certain
        press(page, "ArrowLeft " * 7 + "0", 1)
        press(other, "1", 1)
        expect(other.locator("#refusal")).to_contain_text("another tab")
        press(other, "ArrowRight " * 7 + "2", 2)
        press(page, "", 2)
        served.kill()
        expect(page.locator("#connection")).to_contain_text("connection is lost")
        press(page, "0", 2)
        expect(page.locator("#refusal")).to_contain_text("not confirmed")
    assert sorted(filter(None, labels_in(tmp_path)[0])) == ["B-LOC", "O"]
    with Served(tmp_path, "--labels", "PER,LOC", "--port", str(served.parts.port)) as again:
        expect(page.locator("#connection")).to_contain_text("last printed")
        visit(page, again)
        press(page, "0", 3)
        press(page, "Enter", 4)
        expect(page.locator("#progress")).to_contain_text("1 of 1 sentence labelled")


def test_a_full_disk_shows_for_the_model_and_for_an_answer(page, tmp_path):
    def allow_two_answers():
        resource.setrlimit(resource.RLIMIT_FSIZE, (800, 800))

    with serve(tmp_path, "Ada left Rome today.", preexec_fn=allow_two_answers) as served:
        visit(page, served)
        press(page, "ArrowRight " * 5 + "1", 1)
        press(page, "ArrowLeft 0", 2)
        expect(page.locator("#refit")).to_contain_text("could not be refitted and saved")
        press(page, "0", 2)
        expect(page.locator("#refusal")).to_contain_text("not saved")
    assert sorted(filter(None, labels_in(tmp_path)[0])) == ["B-PER", "O"]
