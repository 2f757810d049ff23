"""Logs through the OpenTelemetry SDK, over OTLP/HTTP, to the stream `app` of a node."""

import sys

from opentelemetry.exporter.otlp.proto.http.log_exporter import OTLPLogExporter
from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.logs.export import BatchLogRecordProcessor
from opentelemetry.sdk.resources import Resource

exporter = OTLPLogExporter(endpoint=f"http://{sys.argv[1]}/v1/otlp/app/v1/logs")
provider = LoggerProvider(Resource.create({"service.name": "cart"}))
provider.add_log_record_processor(BatchLogRecordProcessor(exporter))
for number in range(1_000):
    provider.get_logger("shop").emit(
        body="no stock\nfor é", severity_text="WARN", attributes={"duration_ms": number / 2}
    )
provider.shutdown()
