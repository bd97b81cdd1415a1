/* The standard wants every function exported, also those that this model has no use for. */
#define UNSUPPORTED(name) \
    int fmi2##name(void) { return 3; /* fmi2Error */ }

UNSUPPORTED(SetDebugLogging) UNSUPPORTED(CancelStep) UNSUPPORTED(GetDirectionalDerivative)
UNSUPPORTED(GetInteger) UNSUPPORTED(GetBoolean) UNSUPPORTED(GetString)
UNSUPPORTED(SetInteger) UNSUPPORTED(SetBoolean) UNSUPPORTED(SetString)
UNSUPPORTED(GetFMUstate) UNSUPPORTED(SetFMUstate) UNSUPPORTED(FreeFMUstate)
UNSUPPORTED(SerializedFMUstateSize) UNSUPPORTED(SerializeFMUstate) UNSUPPORTED(DeSerializeFMUstate)
UNSUPPORTED(SetRealInputDerivatives) UNSUPPORTED(GetRealOutputDerivatives)
UNSUPPORTED(GetStatus) UNSUPPORTED(GetRealStatus) UNSUPPORTED(GetIntegerStatus)
UNSUPPORTED(GetBooleanStatus) UNSUPPORTED(GetStringStatus)
