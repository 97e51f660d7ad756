"""A topic with idempotence.seconds, an attribute that Apache does not know, in Apache's hands."""

from support.wire import create_topic_request, send_request


def offsets_of(broker, keys):
    sends = [send_request("t", key.encode(), 0, {"UNIQ_KEY": key}) for key in keys]
    with broker.connect() as connection:
        return [int(connection.call(send).ok().fields["queueOffset"]) for send in sends]


def test_apache_keeps_the_attribute_and_its_messages_join_the_window(ramjet, tmp_path):
    ours = ramjet.broker(storePathRootDir=tmp_path / "store")
    with ours.connect() as connection:
        connection.call(create_topic_request("t", attributes="+idempotence.seconds=3600")).ok()
    assert offsets_of(ours, "aa") == [0, 0]
    ours.stop()

    theirs = ramjet.broker(kind="apache5", storePathRootDir=tmp_path / "store")
    assert offsets_of(theirs, "ab") == [1, 2]
    theirs.stop()
    assert offsets_of(ours.start(), "bc") == [2, 3]
