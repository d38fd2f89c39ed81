from kale_ext.papermill_engine.output_log import OutputLog


def out(text, name="stdout"):
    return {"output_type": "stream", "name": name, "text": text}


def written_for(*looks):
    written = []
    log = OutputLog(written.append)
    for look in looks:
        log.see(look)
    log.flush()
    return written


def test_each_output_is_written_once_although_the_streams_change_places():
    table = {"output_type": "display_data", "data": {}, "metadata": {}}
    first, second = [table, out("e", "stderr")], [table, out("a"), out("e", "stderr")]
    third = [table, out("ab"), out("e", "stderr"), table]
    assert written_for(first, second, third) == [table, out("e", "stderr"), out("a"), out("b"), table]


def test_text_that_the_next_look_corrects_is_not_written():
    assert written_for([out("pw ******")], [out("pw secret")]) == [out("pw secret")]


def test_text_after_clear_output_is_written_whole():
    assert written_for([out("1 of 2")], [out("1 of 2")], [out("2 of 2")]) == [out("1 of 2"), out("2 of 2")]
