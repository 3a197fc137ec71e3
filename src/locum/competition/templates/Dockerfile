FROM python:3.11-slim
# Add whatever else participants may import.
RUN pip install --no-cache-dir torch scikit-learn onnxruntime
COPY locum /opt/locum
RUN pip install --no-cache-dir /opt/locum
ENV NUMBA_CACHE_DIR=/tmp/numba LOCUM_CACHE=/tmp/locum MPLCONFIGDIR=/tmp/matplotlib
