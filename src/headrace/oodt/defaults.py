"""The actions and preconditions that OODT's crawler comes with, under their ids."""

from headrace.oodt.spring import Bean

BEFORE, SUCCESS, FAILURE = "preIngest", "postIngestSuccess", "postIngestFailure"

OPTIONS = {
    "crawler.failure.dir": ("failureDir", "[FAILURE_DIR]"),
    "crawler.backup.dir": ("successDir", "[BACKUP_DIR]"),
    "crawler.workflowmgr.url": ("workflowMgrUrl", "[WORKFLOW_URL]"),
    "crawler.met.file.ext": ("metFileExtension", "met"),
    "crawler.pushpull.met.file.ext": ("pushpullMetFileExtension", "[PUSHPULL_MET_FILE_EXT]"),
    "notification.mail.host": ("mailHost", "[MAIL_HOST]"),
    "notification.sender": ("sender", "[MAIL_SENDER]"),
    "notification.success.recipients": ("recipients", "[MAIL_RECIPIENTS]"),
    "notification.success.subject": ("subject", ""),
    "notification.success.message": ("message", ""),
}
"""For each `${setting}`, the option that gives it and its value without one."""

_MET, _PUSHPULL = "${crawler.met.file.ext}", "${crawler.pushpull.met.file.ext}"
_FAILED, _BACKUP = "${crawler.failure.dir}", "${crawler.backup.dir}"


def _action(kind: str, phase: str, **properties: str) -> Bean:
    return Bean(kind, {"phases": [phase], **properties})


ACTIONS = {
    "Unique": _action("FilemgrUniquenessChecker", BEFORE),
    "IngestAncillaryFile": _action(
        "IngestAncillary", BEFORE, fileExtension="anc", productType="GenericFile",
        relatedKey="AncillaryProductId", failMissingFile="true",
    ),
    "CheckMetFileExists": _action("ExistanceCheckComparator", BEFORE, fileExtension=_MET),
    "DeleteDataFile": _action("DeleteFile", SUCCESS),
    "DeleteMetadataFile": _action("DeleteFile", SUCCESS, fileExtension=_MET),
    "DeletePushpullMetFile": _action("DeleteFile", SUCCESS, fileExtension=_PUSHPULL),
    "MoveMetadataFileToBackupDir": _action("MoveFile", SUCCESS, fileExtension=_MET, toDir=_BACKUP),
    "MovePushpullMetFileToBackupDir": _action(
        "MoveFile", SUCCESS, fileExtension=_PUSHPULL, toDir=_BACKUP
    ),
    "TriggerPostIngestWorkflow": _action(
        "WorkflowMgrStatusUpdate", SUCCESS, workflowMgrUrl="${crawler.workflowmgr.url}"
    ),
    "SendNotification": _action(
        "EmailNotification", SUCCESS, mailHost="${notification.mail.host}",
        sender="${notification.sender}", recipients="${notification.success.recipients}",
        subject="${notification.success.subject}", message="${notification.success.message}",
    ),
    "MoveDataFileToFailureDir": _action("MoveFile", FAILURE, toDir=_FAILED),
    "MoveMetadataFileToFailureDir": _action("MoveFile", FAILURE, fileExtension=_MET, toDir=_FAILED),
    "MovePushpullMetFileToFailureDir": _action(
        "MoveFile", FAILURE, fileExtension=_PUSHPULL, toDir=_FAILED
    ),
}  # fmt: skip
# The ids of earlier releases.
ACTIONS |= {
    "MoveMetadataToBackupDir": ACTIONS["MoveMetadataFileToBackupDir"],
    "MoveMetadataToFailureDir": ACTIONS["MoveMetadataFileToFailureDir"],
    "UpdateWorkflowStatusToIngest": ACTIONS["TriggerPostIngestWorkflow"],
}

PRECONDITIONS = {
    "CheckThatPushPullMetFileExists": Bean(
        "ExistanceCheckComparator", {"fileExtension": _PUSHPULL}
    ),
    "CheckThatDataFileSizeIsGreaterThanZero": Bean(
        "FileSizeComparator", {"type": "greater_than", "compareItem": "0"}
    ),
    "AprioriUniquessCheckWithFilemgr": Bean(
        "FilemgrUniquenessCheckComparator", {"compareItem": "false"}
    ),
    "CheckThatDataFileIsComplete": Bean("Quiet", {"seconds": "10"}),
}
