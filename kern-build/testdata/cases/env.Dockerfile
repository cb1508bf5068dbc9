FROM base
ENV A=1 B="two words" C=a\ b
ENV OLD style here
ENV A=2 D=$A E=${MISSING:-fallback} F=${A:+set} PATH=/opt/bin:$PATH G='$A'
RUN echo "$A|$B|$C|$OLD|$D|$E|$F|$G|$PATH" >/f
