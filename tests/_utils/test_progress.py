from pfsa._utils.progress import capture_messages, log_info, report_progress, report_progress_to


def test_progress_and_messages_reach_only_the_innermost_active_handler(caplog):
    caplog.set_level("INFO", "pfsa")
    reports = []
    with report_progress_to(lambda *report: reports.append(report)):
        with capture_messages() as messages:
            report_progress("discarded")
            log_info("captured")
        report_progress("reported", 0.5)
        log_info("logged")
    report_progress("after the block")
    assert reports == [("reported", 0.5)]
    assert messages == ["captured"]
    assert caplog.messages == ["logged"]
